#include <stdio.h>

#include "model.h"

int main(void) {
    double value, slope;
    adsil_error error;

    int status = f_value_and_grad(2, &value, &slope, &error);
    printf("%d: %g %g\n", status, value, slope);
    status = f_value_and_grad(0, &value, &slope, &error);
    printf("%d: %g %g %s\n", status, value, slope, error.message);
    printf("%d\n", f_value_and_grad(0, NULL, NULL, NULL));
    return 0;
}
