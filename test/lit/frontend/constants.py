# What is known while compiling, such as a string or a table of functions, leaves no code.
# RUN: adsil-opt %s:f -O2 -g0 | filecheck %s
import math

SHAPES = {"wave": math.sin, "growth": math.exp}
KIND = "wave"


def f(x):
    if KIND == "flat":
        return 0.0
    return SHAPES[KIND](x)


# CHECK-NOT:  {{cond_br|call|exp }}
# CHECK:      sin %x
# CHECK-NEXT: return
