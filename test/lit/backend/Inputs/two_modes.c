#include <stdio.h>

#include "model.h"

int main(void) {
    double slope;
    int status = f_value_and_grad(1, 0.5, NULL, NULL, &slope, NULL);
    printf("%d: %g\n", status, slope);
    printf("%d\n", f_value_and_grad(1, 0, NULL, NULL, NULL, NULL));
    return 0;
}
