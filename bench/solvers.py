"""An ODE fit through `solve_ivp` beside SciPy and diffrax, and a root in a hot loop.

python bench/solvers.py
"""

import math
import time

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import adsil

YEARS = np.linspace(0.0, 6.0, 7)
HARES = np.array([10.0, 9.0, 14.0, 24.0, 27.0, 12.0, 6.0])
RATES = np.array([0.9, 0.12, 0.8, 0.06])


def rates(t, y, p):
    return [(p[0] - p[1] * y[1]) * y[0], (p[3] * y[0] - p[2]) * y[1]]


def misfit(p, rtol):
    run = solve_ivp(rates, (0, 6), [10.0, 5.0], t_eval=YEARS, args=(p,), rtol=rtol, atol=rtol / 1e3)
    return np.mean((run.y[0] - HARES) ** 2)


def by_diffrax(rtol):
    import diffrax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loss(p):
        run = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: jnp.array(rates(t, y, p))),
            diffrax.Dopri5(),
            *(0.0, 6.0, None, jnp.array([10.0, 5.0]), p),
            saveat=diffrax.SaveAt(ts=YEARS),
            stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol / 1e3),
        )
        return jnp.mean((run.ys[:, 0] - HARES) ** 2)

    compiled, p = jax.jit(jax.value_and_grad(loss)), jnp.array(RATES)
    return lambda: jax.block_until_ready(compiled(p))


def anomalies(eccentricity, means):
    total = 0.0
    for mean in means:
        total += brentq(lambda x, mean: x - eccentricity * math.sin(x) - mean, 0, 7, (mean,))
    return total


def best(run, seconds=0.5):
    """The shortest time of a call, in microseconds."""
    run()
    times, end = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times) * 1e6


def main():
    ours = adsil.value_and_grad(misfit)
    print("rtol    SciPy value   adsil value+grad   diffrax value+grad   (microseconds)")
    for rtol in (1e-3, 1e-6, 1e-10):
        peer = by_diffrax(rtol)
        np.testing.assert_allclose(ours(RATES, rtol)[1], peer()[1], rtol=1000 * rtol)
        runs = (lambda: misfit(RATES, rtol), lambda: ours(RATES, rtol), peer)  # noqa: B023
        print("{:<7g} {:11.0f} {:18.0f} {:20.0f}".format(rtol, *map(best, runs)))
    means, slope = np.linspace(0.1, 6.0, 1000), adsil.value_and_grad(anomalies)
    plain, compiled = best(lambda: anomalies(0.3, means)), best(lambda: slope(0.3, means))
    print(f"1,000 roots: SciPy value {plain:.0f}, adsil value+grad {compiled:.0f}")


if __name__ == "__main__":
    main()
