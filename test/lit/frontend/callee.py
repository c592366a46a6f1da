# A Python callee keeps a frame and names of its own through LLVM's optimisation.
# RUN: adsil-opt %s:f --differentiate='func=f' -O2 --dump-variables | filecheck %s
import math


def drag(speed):
    force = math.sin(speed)
    return force * speed


def f(x):
    return drag(x) * x


# CHECK:     function f_pullback
# CHECK:     function drag_pullback, inlined at line 12
# CHECK-DAG: d_force
# CHECK-DAG: derivative of 'speed' (scope
