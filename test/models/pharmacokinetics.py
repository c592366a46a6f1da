"""Pharmacology: the fit of a two-compartment model with repeated oral doses, for several people."""

import math
from collections import namedtuple

import numpy as np

Subject = namedtuple("Subject", "weight doses times observed")


def expm(A, squarings=8):
    A = A / 2**squarings
    E = sum(np.linalg.matrix_power(A, k) / math.factorial(k) for k in range(7))
    for _ in range(squarings):
        E = E @ E
    return E


def concentrations(ka, CL, V1, Q, V2, subject):
    A = np.array(
        [
            [-ka, 0, 0],
            [ka, -(CL + Q) / V1, Q / V2],
            [0, Q / V1, -Q / V2],
        ]
    )
    events = [(t, amount) for t, amount in subject.doses]
    out = np.zeros(len(subject.times))
    for k, t in enumerate(subject.times):
        for given, amount in events:
            if given < t:
                out[k] += amount * expm(A * (t - given))[1, 0]
    return out / V1


def f(log_theta, sigma, subjects):
    ka, CL, V1, Q, V2 = np.exp(log_theta)
    nll = 0.0
    for s in subjects:
        size = s.weight / 70
        pred = concentrations(ka, CL * size**0.75, V1 * size, Q * size**0.75, V2 * size, s)
        seen = ~np.isnan(s.observed)
        z = (np.log(s.observed[seen]) - np.log(pred[seen])) / sigma
        nll += 0.5 * np.sum(z**2) + np.count_nonzero(seen) * math.log(sigma)
    return nll


def args():
    times = np.array([0.5, 2.0, 6.0, 13.0, 20.0])
    subjects = [
        Subject(62.0, [(0.0, 100.0), (12.0, 100.0)], times, np.array([1.4, 2.1, np.nan, 2.4, 1.0])),
        Subject(88.0, [(0.0, 150.0), (12.0, 50.0)], times, np.array([1.6, 2.4, 1.1, 1.5, 0.7])),
    ]
    return np.log([1.1, 5.0, 30.0, 4.0, 45.0]), 0.2, subjects
