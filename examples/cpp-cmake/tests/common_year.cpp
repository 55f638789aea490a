#include "calendar.h"

int main() {
    return days_in_year(2023) == 365 ? 0 : 1;
}
