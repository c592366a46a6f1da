"""Geostatistics: the negative log marginal likelihood of a Matern process with a linear trend."""

import numpy as np


def matern32(r):
    s = np.sqrt(3.0) * r
    return (1 + s) * np.exp(-s)


def covariance(sites, lengths, sill):
    scaled = sites / lengths
    lags = scaled[:, None, :] - scaled[None, :, :]
    return sill * matern32(np.linalg.norm(lags, axis=-1))


def f(theta, sites, grade):
    n, d = sites.shape
    lengths, (sill, nugget) = np.exp(theta[:d]), np.exp(theta[d:])
    K = covariance(sites, lengths, sill)
    K[np.diag_indices_from(K)] += nugget
    L = np.linalg.cholesky(K)
    design = np.c_[np.ones(n), sites]
    white_design = np.linalg.solve(L, design)
    white_grade = np.linalg.solve(L, grade)
    beta, *_ = np.linalg.lstsq(white_design, white_grade, rcond=None)
    residual = white_grade - white_design @ beta
    return 0.5 * residual @ residual + np.log(np.diag(L)).sum() + n / 2 * np.log(2 * np.pi)


def args():
    rng = np.random.default_rng(1)
    sites = rng.uniform(0, 10, size=(15, 2))
    grade = np.sin(sites[:, 0]) + 0.1 * sites[:, 1] + 0.05 * rng.normal(size=15)
    return np.array([0.5, 1.0, -0.2, -3.0]), sites, grade
