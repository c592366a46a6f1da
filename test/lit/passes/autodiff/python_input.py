# A Python function is the default target, and its gradient needs no `func`.
# RUN: adsil-opt %s:energy -O2 -g0 -p 'gradient{wrt=1}' | filecheck %s
import math


def energy(k, x):
    return k * math.sin(x)


# CHECK-LABEL: func @energy_gradient(%k: f64, %x: f64) -> (f64, f64)
# CHECK:       = cos %x
