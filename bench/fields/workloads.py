"""Eight workloads from other fields. Run with `compare.py --workloads fields`."""

import math
from collections.abc import Callable

import numpy as np

PATHS_N, PATHS_STEPS = 4000, 100
PIPES_N = 20_000
PIPES_TOLERANCE = 1e-11
CLOUD_N = 1000
CHAIN_STATES, CHAIN_SYMBOLS, CHAIN_STEPS = 12, 20, 3000
FILTER_STEPS = 3000
TABLE_KNOTS, TABLE_POINTS = 200, 100_000
VOTERS_N, VOTERS_TRAITS, VOTERS_PARTIES = 5000, 40, 24
SOUND_N, SOUND_TAPS = 20_000, 64


def option(params: np.ndarray, noise: np.ndarray) -> float:
    """Finance: a smoothed Asian call under local volatility, by Monte Carlo."""
    spot, rate, level, skew = params[0], params[1], params[2], params[3]
    paths, steps = noise.shape
    dt, total = 1.0 / steps, 0.0
    for p in range(paths):
        price, mean = spot, 0.0
        for t in range(steps):
            volatility = level + skew / (1.0 + price * price)
            price *= math.exp(
                (rate - 0.5 * volatility**2) * dt + volatility * dt**0.5 * noise[p, t]
            )
            mean += price * dt
        total += math.log(1.0 + math.exp(20.0 * (mean - 1.0))) / 20.0
    return total / paths


def pipes(roughness: np.ndarray, reynolds: np.ndarray) -> float:
    """Hydraulics: the sum of friction factors, each by iterating Colebrook's equation."""
    total = 0.0
    for k, re in zip(roughness, reynolds, strict=True):
        x = 7.0
        for _ in range(50):
            following = -2.0 * math.log10(k / 3.7 + 2.51 * x / re)
            change, x = following - x, following
            if abs(change) < PIPES_TOLERANCE:
                break
        total += 1.0 / (x * x)
    return total


def chamfer(cloud: np.ndarray, scan: np.ndarray) -> float:
    """Vision: each point's squared distance to the nearest point of a scan."""
    total = 0.0
    for point in cloud:
        nearest = math.inf
        for other in scan:
            nearest = min(nearest, np.sum((point - other) ** 2))
        total += nearest
    return total


def markov(logits: np.ndarray, emission: np.ndarray, symbols: np.ndarray) -> float:
    """Genomics: the log-likelihood of a hidden Markov model, by the forward algorithm."""
    transition = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    belief, total = np.ones(len(logits)) / len(logits), 0.0
    for symbol in symbols:
        belief = (belief @ transition) * emission[symbol]
        mass = belief.sum()
        belief, total = belief / mass, total + np.log(mass)
    return total


def kalman(noise: np.ndarray, seen: np.ndarray) -> float:
    """Navigation: the misfit of a Kalman filter of position and speed."""
    step = np.array([[1.0, 0.1], [0.0, 1.0]])
    drift = np.array([[noise[0], 0.0], [0.0, noise[1]]])
    state, covariance, total = np.zeros(2), np.eye(2), 0.0
    for y in seen:
        state, covariance = step @ state, step @ covariance @ step.T + drift
        surprise, spread = y - state[0], covariance[0, 0] + noise[2]
        gain = covariance[:, 0] / spread
        state, covariance = state + gain * surprise, covariance - np.outer(gain, covariance[0])
        total += surprise**2 / spread + np.log(spread)
    return total


def calibration(values: np.ndarray, knots: np.ndarray, at: np.ndarray, seen: np.ndarray) -> float:
    """Metrology: the misfit of a table that is read by linear interpolation."""
    return np.sum((np.interp(at, knots, values) - seen) ** 2)


def voters(weights: np.ndarray, traits: np.ndarray, choices: np.ndarray) -> float:
    """Politics: a multinomial logit, one voter at a time."""
    total = 0.0
    for i in range(len(traits)):
        utility = weights @ traits[i]
        total += np.log(np.sum(np.exp(utility))) - utility[choices[i]]
    return total


def echo(taps: np.ndarray, sound: np.ndarray, heard: np.ndarray) -> float:
    """Acoustics: what a filter leaves of an echo."""
    return np.sum((np.convolve(sound, taps, mode="valid") - heard) ** 2)


def _normal(seed: int, *shape: int) -> np.ndarray:
    return np.random.RandomState(seed).standard_normal(shape)  # a stream NumPy keeps frozen


def _uniform(seed: int, low: float, high: float, *shape: int) -> np.ndarray:
    return np.random.RandomState(seed).uniform(low, high, shape)


INPUTS: dict[str, Callable[[], tuple]] = {
    "option": lambda: (np.array([1.0, 0.03, 0.15, 0.1]), _normal(1, PATHS_N, PATHS_STEPS)),
    "pipes": lambda: (_uniform(2, 1e-5, 1e-2, PIPES_N), _uniform(3, 1e4, 1e6, PIPES_N)),
    "chamfer": lambda: (_normal(4, CLOUD_N, 3), _normal(5, CLOUD_N, 3)),
    "markov": lambda: (
        _normal(6, CHAIN_STATES, CHAIN_STATES),
        _uniform(7, 0.01, 0.1, CHAIN_SYMBOLS, CHAIN_STATES),
        _uniform(8, 0, CHAIN_SYMBOLS, CHAIN_STEPS).astype(int),
    ),
    "kalman": lambda: (np.array([0.01, 0.02, 0.5]), np.cumsum(0.1 * _normal(9, FILTER_STEPS))),
    "calibration": lambda: (
        _normal(10, TABLE_KNOTS),
        np.linspace(0.0, 1.0, TABLE_KNOTS) ** 2,
        _uniform(11, 0.0, 1.0, TABLE_POINTS),
        _normal(12, TABLE_POINTS),
    ),
    "voters": lambda: (
        0.1 * _normal(13, VOTERS_PARTIES, VOTERS_TRAITS),
        _normal(14, VOTERS_N, VOTERS_TRAITS),
        _uniform(15, 0, VOTERS_PARTIES, VOTERS_N).astype(int),
    ),
    "echo": lambda: (
        0.1 * _normal(16, SOUND_TAPS),
        _normal(17, SOUND_N),
        _normal(18, SOUND_N - SOUND_TAPS + 1),
    ),
}
