/* Value and gradient of oscillator.sil, derived by hand. `states` has room for two numbers a step. */
double oscillator(double *restrict grad, double *restrict states, double mu, double dt, long n) {
  double x = 1, v = 0;
  for (long i = 0; i < n; i++) {
    states[2 * i] = x, states[2 * i + 1] = v;
    v += dt * (mu * (1 - x * x) * v - x);
    x += dt * v;
  }
  double d_x = 1, d_v = 0, d_mu = 0, d_dt = 0;
  for (long i = n - 1; i >= 0; i--) {
    double old_x = states[2 * i], old_v = states[2 * i + 1];
    double gap = 1 - old_x * old_x, force = mu * gap * old_v - old_x;
    d_v += dt * d_x;
    d_dt += d_x * (old_v + dt * force) + d_v * force;
    double d_force = dt * d_v;
    d_mu += d_force * gap * old_v;
    d_x -= d_force * (1 + 2 * mu * old_x * old_v);
    d_v += d_force * mu * gap;
  }
  grad[0] = d_mu, grad[1] = d_dt;
  return x;
}
