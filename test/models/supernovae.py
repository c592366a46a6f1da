"""Cosmology: the chi-squared of supernova distances, with dark energy that changes in time."""

import numpy as np

C_KM_S = 299792.458


class Cosmology:
    def __init__(self, H0, Om, Ok=0.0, w0=-1.0, wa=0.0):
        self.H0, self.Om, self.Ok = H0, Om, Ok
        self.w0, self.wa = w0, wa

    def E(self, z):
        a = 1 / (1 + z)
        dark = np.power(a, -3 * (1 + self.w0 + self.wa)) * np.exp(-3 * self.wa * (1 - a))
        return np.sqrt(self.Om / a**3 + self.Ok / a**2 + (1 - self.Om - self.Ok) * dark)

    def distance_modulus(self, z, n=200):
        grid, dz = np.linspace(0, z.max() * 1.05, n, retstep=True)
        integrand = 1 / self.E(grid)
        chi = np.concatenate(([0], np.cumsum(integrand[1:] + integrand[:-1]) * dz / 2))
        chi = np.interp(z, grid, chi)
        if not np.isclose(self.Ok, 0):
            root = np.sqrt(abs(self.Ok))
            chi = (np.sinh if self.Ok > 0 else np.sin)(root * chi) / root
        return 5 * np.log10((1 + z) * chi * C_KM_S / self.H0) + 25


def f(theta, z, mu, cov):
    delta = mu - Cosmology(*theta).distance_modulus(z)
    delta -= np.average(delta, weights=1 / cov.diagonal())
    return float(delta.T @ np.linalg.inv(cov) @ delta) + ((theta[0] - 70) / 2) ** 2


def args():
    z = np.geomspace(0.02, 1.4, 12)
    mu = Cosmology(70, 0.3).distance_modulus(z) + 0.1 * np.sin(40 * z)
    cov = 0.01 * np.identity(12) + 0.002 * np.exp(-np.abs(np.subtract.outer(z, z)))
    return np.array([68.0, 0.28, 0.03, -0.9, 0.1]), z, mu, cov
