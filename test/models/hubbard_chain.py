"""Condensed matter: the mean-field free energy of a dimerised Hubbard ring."""

import numpy as np

N_SITES = 6
KT = 0.2


def hopping(t, delta):
    bonds = -t * (1 + delta * (-1) ** np.arange(N_SITES))
    H = np.diag(bonds[:-1], k=1)
    H[0, -1] = bonds[-1]
    return H + H.T


def fermi(e, mu):
    return 0.5 * (1 - np.tanh((e - mu) / (2 * KT)))


def f(p, onsite):
    H0 = hopping(p["t"], p["delta"]) + np.diag(onsite)
    density = np.full(N_SITES, 0.5)
    for _ in range(200):
        energies, states = np.linalg.eigh(H0 + p["U"] * np.diag(density))
        new = np.einsum("ik,k,ik->i", states, fermi(energies, p["mu"]), states)
        if np.abs(new - density).max() < 1e-13:
            break
        density = 0.5 * (density + new)
    else:
        raise RuntimeError("the density did not converge")
    grand = -2 * KT * np.sum(np.logaddexp(0, -(energies - p["mu"]) / KT))
    return grand - p["U"] * np.sum(density**2)


def args():
    return {"t": 1.0, "delta": 0.15, "U": 1.2, "mu": 0.4}, 0.3 * np.cos(np.arange(N_SITES) ** 2)
