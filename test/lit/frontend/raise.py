# A `raise` under a test becomes a check, with its exception and its line.
# RUN: adsil-opt %s:f -O2 -g0 | filecheck %s
def f(x):
    if x < 0:
        raise ValueError("x is negative")
    return x * x


# CHECK: check {{.*}}error="ValueError", message="x is negative"} loc(5:
