# ruff: noqa: SIM300
import math
import operator

import numpy as np

SCALE = 1.5
POWERS = (1, 2, 3)


def floor_division(x, n):
    return -7 // (n + 1) + -7 % (n + 1) + 7 % -(n + 1) + x // 0.7 + x % -0.7 + divmod(-n, 2)[1]


def division_by_zero(x, n):
    return x / n + 1 / n


def numpy_division_by_zero(x, n):
    return min(abs(np.float64(x) / n), 100.0)


def powers(x, n):
    return x**n + 2**n + 2**-n + (-1) ** n + abs(x) ** 0.5 + pow(x, 2) + pow(3, n, 5)


def bits(x, n):
    return x * ((n << 2) + (-n >> 1) + (n & 5) + (n | 8) + (n ^ 3) + ~n + n.bit_length())


def bools_are_ints(x, n):
    return (x > 0) + (n > 1) * x + sum([x > 1, n > 2, True]) - (n == 0)


def int_or_float(x, n):
    y = 7 if n > 2 else x
    return y // 2 + y / 2 + isinstance(y, int) + -y * 3 + max(0, x) + min(n, x, 2)


def conversions(x, n):
    return int(x * 3) + float(n) + bool(x) + int("12") + float("0.5") + int(True) + x


def rounding(x, n):
    near = round(x) + round(2.5 + n) + round(x * 1.2345, 2) + round(n * 125, -1)
    return near + round(2.675 + 0 * n, 2) + round(0.125 + n, 2) + (n + 0.0).is_integer()


def float_index(x, n):
    return [1.0, 2.0][x]


def domain_error(x, n):
    return math.log(x) + math.sqrt(n - 1)


def large_constants(x, n):
    return x * (10**30 / 10**29) + (2**70 > n) + math.factorial(5) + 1e-3 * 2**10


def ints_compare_exactly_with_floats(x, n):
    near, top, limit = 2**53 + n, 2**63 - 1 - n, 2.0**53 + 0 * x
    return x * (near == limit) + 2 * (near > limit) + 4 * (top < 2.0**63) + 8 * (limit < 2**53 + 1)


def globals_are_read(x, n):
    return sum(SCALE * x**p for p in POWERS) + POWERS[n % 3]


def operator_functions(x, n):
    y = operator.mul(operator.neg(x), operator.add(n, x))
    return y + operator.itemgetter(1)((1, x)) + operator.lt(x, n) + operator.iadd(x, 1)


def extremes(x, n):
    values = [math.sin(x * k) for k in range(n)]
    largest = max(values, key=abs, default=x)
    return largest + min((v * v for v in values), default=0) + max((1, x), (1, 0.5))[1]


def empty_max(x, n):
    return max(x * k for k in range(n))


def strings(x, n):
    name = "Front_Left".lower().split("_")
    label = f"{name[0]}-{len(name):02d}" + "x" * 2
    return x * len(label) + label.startswith("fr") + ("ont" in label) + len(", ".join(name)[1:])


def wrong_types(x, n):
    return x + "a" if n > 2 else None * x if n else x


def signs_of_zero(x, n):
    return (
        math.copysign(1, -x * 0 % -3)
        + math.copysign(2, (x * 0) // -1)
        + math.copysign(4, -3.0 * n % 3)
        + math.copysign(8, 3.0 * n % -3)
    )
