"""Hydrology: the Kling-Gupta efficiency of a bucket model with snow and a unit hydrograph."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Parameters:
    melt_rate: float
    capacity: float
    beta: float
    recession: float
    shape: float
    scale: float


def unit_hydrograph(shape, scale, days=8):
    t = np.arange(days) + 0.5
    h = t ** (shape - 1) * np.exp(-t / scale) / (math.gamma(shape) * scale**shape)
    return h / h.sum()


def simulate(p, forcing):
    snow, soil, ground = 0.0, 0.5 * p.capacity, 10
    flow = []
    for rain, temperature, pet in zip(forcing["rain"], forcing["temperature"], forcing["pet"]):
        if temperature < 0:
            snow, water = snow + rain, 0
        else:
            melt = min(snow, p.melt_rate * temperature)
            snow -= melt
            water = rain + melt
        recharge = water * (soil / p.capacity) ** p.beta
        soil = np.clip(soil + water - recharge - pet * soil / p.capacity, 1e-3, p.capacity)
        ground += recharge
        flow.append(p.recession * ground)
        ground -= flow[-1]
    return np.convolve(flow, unit_hydrograph(p.shape, p.scale))[: len(flow)]


def f(p, forcing, observed, warmup=10):
    sim, obs = simulate(p, forcing)[warmup:], observed[warmup:]
    r = np.corrcoef(sim, obs)[0, 1]
    kge = 1 - math.dist((r, sim.std() / obs.std(), sim.mean() / obs.mean()), (1, 1, 1))
    low_flow = np.percentile(sim, 10) - np.percentile(obs, 10)
    return 1 - kge + 0.1 * low_flow**2


def args():
    rng = np.random.default_rng(2)
    day = np.arange(90)
    forcing = {
        "rain": rng.gamma(0.6, 6.0, 90),
        "temperature": -4 + 0.2 * day + rng.normal(0, 3, 90),
        "pet": 1 + day / 60,
    }
    observed = simulate(Parameters(3.0, 120.0, 2.0, 0.1, 2.0, 1.0), forcing)
    return Parameters(2.5, 150.0, 1.6, 0.14, 2.4, 0.8), forcing, observed
