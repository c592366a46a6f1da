#include <stdio.h>

#include "spring.h"

int main(void) {
    double lengths[3] = {1.5, 0.5, 2.0}, energy, d_k, d_lengths[3];
    adsil_error error;
    if (f_value_and_grad(2.0, lengths, 3, &energy, &d_k, d_lengths, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    printf("%g; %g; %g %g %g\n", energy, d_k, d_lengths[0], d_lengths[1], d_lengths[2]);
    return 0;
}
