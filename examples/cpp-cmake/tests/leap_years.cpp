#include "calendar.h"

int main() {
    return is_leap_year(2024) && !is_leap_year(2023) && !is_leap_year(1900) ? 0 : 1;
}
