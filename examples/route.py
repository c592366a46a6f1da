"""The length of a route that stops twice at one place, where its gradient is NaN."""

import math

import numpy as np


def path_length(points):
    total = 0.0
    for i in range(1, len(points)):
        dx, dy = points[i] - points[i - 1]
        total += math.sqrt(dx * dx + dy * dy)
    return total


def args():
    return (np.array([[0.0, 0.0], [3.0, 4.0], [3.0, 4.0], [6.0, 8.0]]),)
