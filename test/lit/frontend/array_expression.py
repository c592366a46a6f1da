# An array expression that is only summed is one loop, with no temporary array.
# RUN: adsil-opt %s:f | filecheck %s
import numpy as np


def f(a):
    return np.sum(np.sin(a) * a)


def args():
    return (np.ones(4),)


# CHECK-NOT: alloc_array
# CHECK:     cond_br
# CHECK-NOT: {{alloc_array|cond_br}}
# CHECK:     sin
# CHECK-NOT: {{alloc_array|cond_br}}
