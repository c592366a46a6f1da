"""Econometrics: the simulated likelihood of a mixed logit model of travel mode."""

import numpy as np
from scipy.special import expit, logsumexp


def unpack(theta, k):
    mean, factor, inertia = np.split(theta, [k, len(theta) - 1])
    L = np.zeros((k, k))
    L[np.tril_indices(k)] = factor
    return mean, L, expit(inertia.item())


def f(theta, X, chosen, available, draws):
    """X is people x trips x modes x attributes; draws is people x draws x attributes."""
    n, trips, modes, k = X.shape
    mean, L, inertia = unpack(theta, k)
    tastes = mean + draws @ L.T
    utility = np.einsum("ntjk,nrk->nrtj", X, tastes)
    previous = np.roll(np.eye(modes)[chosen], 1, axis=1)
    previous[:, 0] = 0
    utility += inertia * np.expand_dims(previous, 1)
    utility = np.where(available[:, None, None, :], utility, -np.inf)
    log_p = utility - logsumexp(utility, axis=-1, keepdims=True)
    picked = np.take_along_axis(log_p, chosen[:, None, :, None], axis=-1).squeeze(-1)
    panel = np.exp(picked.sum(axis=2)).mean(axis=1)
    return -np.log(panel).sum() / (n * trips)


def args():
    rng = np.random.default_rng(4)
    available = np.ones((6, 3), dtype=bool)
    available[::2, 2] = False
    theta = np.array([-0.8, 0.4, 0.5, 0.1, 0.3, 0.2])
    X, draws = rng.normal(size=(6, 4, 3, 2)), rng.normal(size=(6, 5, 2))
    return theta, X, rng.integers(0, 2, size=(6, 4)), available, draws
