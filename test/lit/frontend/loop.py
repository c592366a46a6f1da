# A loop stays a loop, with its count an argument: nothing is unrolled or traced.
# RUN: adsil-opt %s:f | filecheck %s
def f(x, n):
    total = 0.0
    for _ in range(n):
        total = total * x
    return total


def args():
    return 2.0, 3


# CHECK:     func @f(%x: f64, %n: i64) -> f64
# CHECK:     cond_br
# CHECK:     mul %total{{[.0-9]*}}, %x
# CHECK-NOT: mul
