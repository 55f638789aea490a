#include "calendar.h"

int main() {
    return days_in_year(2000) == 366 ? 0 : 1;
}
