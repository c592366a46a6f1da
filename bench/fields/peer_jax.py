"""The workloads rewritten the way JAX wants them: scans over whole arrays, and implicit roots."""

import jax
import jax.numpy as jnp
import workloads as w
from harness import Call, bind_jax
from jax import Array, lax


def option(params: Array, noise: Array) -> Array:
    """All the paths take each step together."""
    spot, rate, level, skew = params
    paths, steps = noise.shape
    dt = 1.0 / steps

    def step(state: tuple, draws: Array) -> tuple:
        price, mean = state
        volatility = level + skew / (1.0 + price * price)
        price *= jnp.exp((rate - 0.5 * volatility**2) * dt + volatility * dt**0.5 * draws)
        return (price, mean + price * dt), None

    (_, mean), _ = lax.scan(step, (jnp.full(paths, spot), jnp.zeros(paths)), noise.T)
    return jnp.mean(jnp.log(1.0 + jnp.exp(20.0 * (mean - 1.0)))) / 20.0


def pipes(roughness: Array, reynolds: Array) -> Array:
    """The fixed point is differentiated implicitly."""

    def improve(x: Array) -> Array:
        return -2.0 * jnp.log10(roughness / 3.7 + 2.51 * x / reynolds)

    def solve(_: object, guess: Array) -> Array:
        return lax.while_loop(
            lambda pair: jnp.max(jnp.abs(pair[0] - pair[1])) >= w.PIPES_TOLERANCE,
            lambda pair: (improve(pair[0]), pair[0]),
            (guess, jnp.zeros_like(guess)),
        )[0]

    start = jnp.full_like(reynolds, 7.0)
    x = lax.custom_root(lambda x: improve(x) - x, start, solve, lambda g, y: y / g(start / 7.0))
    return jnp.sum(1.0 / (x * x))


def chamfer(cloud: Array, scan: Array) -> Array:
    """The search is a matrix product, and only the nearest point is differentiated."""
    nearest = jnp.argmin(jnp.sum(scan**2, axis=1) - 2.0 * cloud @ scan.T, axis=1)
    return jnp.sum((cloud - scan[nearest]) ** 2)


def markov(logits: Array, emission: Array, symbols: Array) -> Array:
    """The logarithms are taken after the scan."""
    transition = jax.nn.softmax(logits, axis=1)

    def step(belief: Array, likelihood: Array) -> tuple:
        belief = (belief @ transition) * likelihood
        return belief / belief.sum(), belief.sum()

    _, masses = lax.scan(step, jnp.ones(len(logits)) / len(logits), emission[symbols])
    return jnp.sum(jnp.log(masses))


def kalman(noise: Array, seen: Array) -> Array:
    """In scalars, which is faster than matrices of two by two."""

    def step(state: tuple, y: Array) -> tuple:
        x, v, a, b, c = state
        x, a, b, c = x + 0.1 * v, a + 0.2 * b + 0.01 * c + noise[0], b + 0.1 * c, c + noise[1]
        surprise, spread = y - x, a + noise[2]
        g, h = a / spread, b / spread
        state = x + g * surprise, v + h * surprise, a - g * a, b - g * b, c - h * b
        return state, (surprise, spread)

    _, (surprise, spread) = lax.scan(step, (0.0, 0.0, 1.0, 0.0, 1.0), seen)
    return jnp.sum(surprise**2 / spread + jnp.log(spread))


def calibration(values: Array, knots: Array, at: Array, seen: Array) -> Array:
    """As it is written."""
    return jnp.sum((jnp.interp(at, knots, values) - seen) ** 2)


def voters(weights: Array, traits: Array, choices: Array) -> Array:
    """All the voters in one matrix product."""
    utility = traits @ weights.T
    chosen = jnp.take_along_axis(utility, choices[:, None], axis=1)
    return jnp.sum(jnp.log(jnp.sum(jnp.exp(utility), axis=1))) - jnp.sum(chosen)


def echo(taps: Array, sound: Array, heard: Array) -> Array:
    """A sum of shifted copies, which is faster than `jnp.convolve`."""
    n = len(heard)
    copies = (tap * sound[k : k + n] for k, tap in enumerate(taps[::-1]))
    return jnp.sum((sum(copies) - heard) ** 2)


def bind(name: str, args: tuple) -> Call:
    """The jitted value and gradient of one workload."""
    return bind_jax(globals()[name], args)
