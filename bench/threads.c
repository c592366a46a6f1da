/* The gradients of threads.py by hand, with OpenMP. Each returns the value. */

#include <math.h>
#include <stdlib.h>
#include <string.h>

double waves(int threads, double *grad, const double *x, long n) {
  double total = 0;
#pragma omp parallel for simd num_threads(threads) reduction(+ : total)
  for (long i = 0; i < n; i++) {
    double decay = exp(-x[i] * x[i]), t = tanh(x[i]);
    total += t * decay;
    grad[i] = (1 - t * t - 2 * x[i] * t) * decay;
  }
  return total;
}

double rosenbrock(int threads, double *grad, const double *x, long n) {
  double total = 0;
#pragma omp parallel for simd num_threads(threads) reduction(+ : total)
  for (long i = 1; i < n - 1; i++) {
    double ahead = x[i + 1] - x[i] * x[i], behind = x[i] - x[i - 1] * x[i - 1];
    total += 100 * ahead * ahead + (1 - x[i]) * (1 - x[i]);
    grad[i] = 200 * behind - 400 * ahead * x[i] - 2 * (1 - x[i]);
  }
  double first = x[1] - x[0] * x[0];
  grad[0] = -400 * first * x[0] - 2 * (1 - x[0]);
  grad[n - 1] = 200 * (x[n - 1] - x[n - 2] * x[n - 2]);
  return total + 100 * first * first + (1 - x[0]) * (1 - x[0]);
}

double logistic(int threads, double *grad, const double *w, long d, const double *rows, long n) {
  double total = 0;
  memset(grad, 0, d * sizeof *grad);
#pragma omp parallel for num_threads(threads) reduction(+ : total, grad[ : d])
  for (long i = 0; i < n; i++) {
    double score = 0;
    for (long j = 0; j < d; j++) score += w[j] * rows[i * d + j];
    double odds = exp(score);
    total += log1p(odds);
    for (long j = 0; j < d; j++) grad[j] += odds / (1 + odds) * rows[i * d + j];
  }
  return total;
}

double kernel(int threads, double *grad, const double *x, long n) {
  double total = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : total)
  for (long i = 0; i < n; i++) {
    double slope = 0;
    for (long j = 0; j < n; j++) {
      double gap = x[i] - x[j], weight = exp(-gap * gap);
      total += weight;
      slope -= 4 * gap * weight;
    }
    grad[i] = slope;
  }
  return total;
}

/* One step of the heat equation inside a border of zeros, which is its own transpose. */
static void diffuse(int threads, double *next, const double *u, long n) {
#pragma omp parallel for num_threads(threads)
  for (long i = 1; i < n - 1; i++)
    for (long at = i * n + 1; at < i * n + n - 1; at++)
      next[at] = u[at] + 0.2 * (u[at - n] + u[at + n] + u[at - 1] + u[at + 1] - 4 * u[at]);
}

double heat(int threads, double *grad, const double *start, long n) {
  static double *spare;
  if (!spare) spare = calloc(n * n, sizeof *spare);
  double total = 0;
  memcpy(grad, start, n * n * sizeof *grad);
  for (int step = 0; step < 2 * STEPS; step += 2) {
    if (step == STEPS) {
#pragma omp parallel for simd num_threads(threads) reduction(+ : total)
      for (long at = 0; at < n * n; at++) total += 0.5 * grad[at] * grad[at];
    }
    diffuse(threads, spare, grad, n);
    diffuse(threads, grad, spare, n);
  }
  return total;
}
