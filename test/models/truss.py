"""Structural engineering: the compliance and worst stress of a plane truss, by its bars' areas."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Truss:
    nodes: np.ndarray
    bars: list
    fixed: list = field(default_factory=list)
    modulus: float = 200.0

    @property
    def ndof(self):
        return 2 * len(self.nodes)

    def geometry(self, i, j):
        dx, dy = self.nodes[j] - self.nodes[i]
        length = np.hypot(dx, dy)
        c, s = dx / length, dy / length
        return length, np.array([-c, -s, c, s]), [2 * i, 2 * i + 1, 2 * j, 2 * j + 1]

    def stiffness(self, areas):
        K = np.zeros((self.ndof, self.ndof))
        for area, (i, j) in zip(areas, self.bars):
            length, b, dofs = self.geometry(i, j)
            K[np.ix_(dofs, dofs)] += self.modulus * area / length * np.outer(b, b)
        return K


def f(areas, truss, load):
    K = truss.stiffness(areas)
    free = np.setdiff1d(np.arange(truss.ndof), truss.fixed)
    u = np.zeros_like(load)
    u[free] = np.linalg.solve(K[free][:, free], load[free])
    stresses = []
    for i, j in truss.bars:
        length, b, dofs = truss.geometry(i, j)
        stresses.append(truss.modulus * b.dot(u[dofs]) / length)
    return load @ u + 0.1 * np.linalg.norm(stresses, 8)


def args():
    nodes = np.array([[0.0, 0.0], [2.0, 0.0], [4.0, 0.0], [1.0, 1.5], [3.0, 1.5]])
    bars = [(0, 1), (1, 2), (0, 3), (3, 1), (1, 4), (4, 2), (3, 4)]
    load = np.zeros(10)
    load[3], load[6] = -10.0, 2.0
    return np.linspace(1.0, 2.0, 7), Truss(nodes, bars, [0, 1, 5]), load
