# Remarks point into the Python source, and `--remarks=PASS` gives only that pass's.
# RUN: adsil-opt -O2 --remarks=vectorise %s:f -o %t 2>&1 | filecheck %s

import numpy as np


def f(x):
    total = 0.0
    # CHECK-NOT: fuse
    # CHECK: remarks.py:11:5: remark: marked for vectorisation
    for i in range(len(x)):
        total += x[i] * x[i]
    # CHECK: remarks.py:14:5: remark: not vectorised: it carries a value that is not a
    for i in range(len(x)):
        total = total * x[i] + 1.0
    return total


def args():
    return (np.ones(20),)
