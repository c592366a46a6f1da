"""Spectroscopy: pseudo-Voigt peaks on a polynomial baseline, fitted with a robust loss."""

import numpy as np


def gaussian(x, centre, width):
    return np.exp(-4 * np.log(2) * np.square((x - centre) / width))


def lorentzian(x, centre, width):
    return np.reciprocal(1 + 4 * ((x - centre) / width) ** 2)


def smooth(y, window=5):
    kernel = np.hanning(window + 2)[1:-1]
    padded = np.pad(y, window // 2, mode="reflect")
    return np.convolve(padded, kernel / kernel.sum(), mode="valid")


def huber(r, delta=1.0):
    return np.where(np.abs(r) <= delta, 0.5 * r**2, delta * (np.abs(r) - 0.5 * delta))


def f(peaks, shift, counts):
    height, centre, width, eta = (column[:, np.newaxis] for column in peaks.T)
    shapes = eta * lorentzian(shift, centre, width) + (1 - eta) * gaussian(shift, centre, width)
    signal = smooth((height * shapes).sum(axis=0))
    x = (shift - shift.mean()) / np.ptp(shift)
    baseline = np.polyval(np.polyfit(x, counts - signal, deg=2), x)
    residual = counts - signal - baseline
    spread = 1.4826 * np.median(np.abs(residual - np.median(residual)))
    roughness = np.trapezoid(np.gradient(residual, shift) ** 2, shift)
    return huber(residual / spread).mean() + np.log(spread) + 1e-3 * roughness


def args():
    shift = np.linspace(1200, 1750, 61)
    counts = 40 * lorentzian(shift, 1350, 60) + 90 * lorentzian(shift, 1585, 35) + 0.02 * shift
    counts += np.random.default_rng(3).normal(size=61)
    return np.array([[35.0, 1345.0, 66.0, 0.7], [95.0, 1588.0, 30.0, 0.8]]), shift, counts
