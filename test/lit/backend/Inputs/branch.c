#include <stdio.h>

#include "branch.h"

int main(void) {
    double value, d_x;
    if (f_value_and_grad(2.0, 3, &value, &d_x, NULL)) return 1;
    printf("value %g, derivative %g\n", value, d_x);
    return 0;
}
