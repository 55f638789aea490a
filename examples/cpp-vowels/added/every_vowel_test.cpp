#include <gtest/gtest.h>

#include "../vowels.h"

TEST(CountVowels, EveryVowel) { EXPECT_EQ(count_vowels("aeiou"), 5); }
