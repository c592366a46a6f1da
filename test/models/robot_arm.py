"""Robotics: the cost of a six-joint arm's path, in accuracy, smoothness and manipulability."""

from functools import reduce

import numpy as np
from numpy import cos, pi, sin
from numpy.linalg import det, norm

# a, alpha, d
DH = [
    (0.0, pi / 2, 0.15),
    (-0.42, 0.0, 0.0),
    (-0.39, 0.0, 0.0),
    (0.0, pi / 2, 0.11),
    (0.0, -pi / 2, 0.09),
    (0.0, 0.0, 0.08),
]


def link(theta, a, alpha, d):
    Rz = np.array([[cos(theta), -sin(theta), 0], [sin(theta), cos(theta), 0], [0, 0, 1]])
    Rx = np.array([[1, 0, 0], [0, cos(alpha), -sin(alpha)], [0, sin(alpha), cos(alpha)]])
    offset = Rz @ [a, 0, d]
    return np.block([[Rz @ Rx, offset.reshape(3, 1)], [np.zeros((1, 3)), np.ones((1, 1))]])


def jacobian(links):
    frames = [np.eye(4)]
    for T in links:
        frames.append(frames[-1] @ T)
    tip = frames[-1][:3, 3]
    columns = [np.hstack([np.cross(T[:3, 2], tip - T[:3, 3]), T[:3, 2]]) for T in frames[:-1]]
    return np.array(columns).T


def f(path, targets):
    cost = 0.1 * np.sum(np.diff(path, n=2, axis=0) ** 2)
    for q, target in zip(path, targets):
        links = [link(theta, *row) for theta, row in zip(q, DH)]
        pose = reduce(np.matmul, links)
        tilt = np.arccos(np.clip((np.trace(pose[:3, :3]) - 1) / 2, -1, 1))
        J = jacobian(links)
        cost += norm(pose[:3, -1] - target) + 0.01 * np.degrees(tilt) - np.sqrt(det(J @ J.T))
    return cost


def args():
    path = np.deg2rad([20, -60, 70, -40, 50, 10]) + 0.2 * np.sin(np.arange(24.0)).reshape(4, 6)
    return path, np.linspace([-0.5, -0.3, 0.3], [-0.4, -0.4, 0.5], 4)
