#include <gtest/gtest.h>

#include "../vowels.h"

TEST(CountVowels, EmptyString) { EXPECT_EQ(count_vowels(""), 0); }

TEST(CountVowels, Consonants) { EXPECT_EQ(count_vowels("xyz"), 0); }

TEST(CountVowels, HelloWorld) { EXPECT_EQ(count_vowels("Hello World"), 3); }
