#include <stdio.h>

#include "model.h"

int main(void) {
    double a[6] = {1, 2, 3, 4, 5, 6}, value, d_k, d_a[6];
    bool flag;
    adsil_error error;

    int failed = f_value_and_grad(2, a, 2, 3, 1, true, &value, &flag, &d_k, d_a, &error);
    printf("%d: %g %d; d_k %g; d_a", failed, value, flag, d_k);
    for (int i = 0; i < 6; i++) printf(" %g", d_a[i]);

    failed = f_value(2, a, 2, 3, 0, false, &value, &flag, NULL);
    printf("\n%d: %g %d\n", failed, value, flag);

    failed = f_value_and_grad(2, a, 2, 3, 2, true, NULL, NULL, NULL, NULL, &error);
    printf("%d: %s\n", failed, error.message);

    failed = f_value(-0.5, a, 2, 3, 1, true, NULL, NULL, &error);
    printf("%d: %s\n", failed, error.message);
    return 0;
}
