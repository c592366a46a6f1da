"""Fit an epidemic's rates to daily case counts, with SciPy's L-BFGS and adsil's gradient."""

import numpy as np
from scipy.optimize import minimize

import adsil

POPULATION = 10_000.0
TRUE_RATES = np.array([0.45, 0.12, 0.55])


def new_cases(rates, days):
    """People keep their distance once more than one in twenty is ill."""
    contact, recovery, distancing = rates
    susceptible, ill, cases = POPULATION - 10.0, 10.0, np.zeros(days)
    for day in range(days):
        caution = distancing * min(1.0, 20 * ill / POPULATION)
        cases[day] = contact * (1 - caution) * susceptible * ill / POPULATION
        susceptible -= cases[day]
        ill += cases[day] - recovery * ill
    return cases


def misfit(rates, observed):
    """The mean Poisson deviance, but for a constant."""
    expected = new_cases(rates, len(observed))
    return np.mean(expected - observed * np.log(expected))


def main():
    observed = np.random.default_rng(0).poisson(new_cases(TRUE_RATES, 90))
    start, bounds = np.array([0.3, 0.2, 0.3]), [(0.01, 0.9)] * 3
    fit = minimize(adsil.value_and_grad(misfit), start, args=(observed,), jac=True, bounds=bounds)
    print(f"fitted {fit.x.round(3)}, true {TRUE_RATES}, in {fit.nfev} gradients")
    return fit.x


if __name__ == "__main__":
    main()
