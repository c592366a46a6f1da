"""Evolutionary biology: the likelihood of aligned DNA on a tree, by Felsenstein's pruning."""

import itertools

import numpy as np

BASES = "ACGT"
TREE = ((("human", "chimp"), "gorilla"), "orangutan")
ALIGNMENT = {
    "human": "ACGTTAGCAA",
    "chimp": "ACGTTAGCGA",
    "gorilla": "ACATTCGCGA",
    "orangutan": "GCATTCGTGA",
}


def rate_matrix(exchange, freqs):
    Q = np.zeros((4, 4))
    for rate, (i, j) in zip(exchange, itertools.combinations(range(4), 2)):
        Q[i, j], Q[j, i] = rate * freqs[j], rate * freqs[i]
    np.fill_diagonal(Q, -Q.sum(1))
    return Q / -np.dot(freqs, np.diag(Q))


def f(model):
    freqs = np.exp(model["logits"] - np.max(model["logits"]))
    freqs /= freqs.sum()
    root = np.sqrt(freqs)
    w, V = np.linalg.eigh(rate_matrix(model["exchange"], freqs) * np.outer(root, 1 / root))
    branches = iter(model["branches"])

    def transition(t):
        return (V * np.exp(w * t)) @ V.T * root / root[:, None]

    def partials(node):
        if isinstance(node, str):
            return np.eye(4)[[BASES.index(base) for base in ALIGNMENT[node]]]
        below = [partials(child) @ transition(next(branches)).T for child in node]
        return np.prod(below, axis=0)

    return -np.sum(np.log(partials(TREE) @ freqs))


def args():
    model = {
        "logits": np.array([0.2, -0.1, 0.0, 0.1]),
        "exchange": np.array([1.0, 4.0, 0.8, 1.2, 3.5, 0.9]),
        "branches": [0.02, 0.03, 0.05, 0.08, 0.1, 0.2],
    }
    return (model,)
