#include <stdio.h>

#include "model.h"

int main(void) {
    double value, by_x, by_mass;
    adsil_error error;

    int status = f_value_and_grad(1, 2, &value, &by_x, &by_mass, &error);
    printf("%d: %.4f %.4f %.4f\n", status, value, by_x, by_mass);
    printf("%d\n", f_value(1, 2, &value, &error));
    status = f_value(0, 2, &value, &error);
    printf("%d: %s\n", status, error.message);
    printf("%d\n", f_value_and_grad(0, 2, NULL, NULL, NULL, NULL));
    return 0;
}
