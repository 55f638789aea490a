cmake_minimum_required(VERSION 3.20)
project(calendar CXX)

add_library(calendar src/calendar.cpp)
target_include_directories(calendar PUBLIC src)

enable_testing()
file(GLOB tests CONFIGURE_DEPENDS tests/*.cpp)
foreach(test ${tests})
  get_filename_component(name ${test} NAME_WE)
  add_executable(${name} ${test})
  target_link_libraries(${name} calendar)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
