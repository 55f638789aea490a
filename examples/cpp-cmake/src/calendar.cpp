#include "calendar.h"

bool is_leap_year(int year) {
    if (year % 100 == 0) {
        return year % 400 == 0;
    }
    return year % 4 == 0;
}

int days_in_year(int year) {
    return is_leap_year(year) ? 366 : 365;
}
