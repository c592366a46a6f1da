"""Smooth functions written with kinks, shortcuts and solvers. Most are special at 0.

`SMOOTH` gives each one's plain form, which also takes complex numbers.
"""

import cmath
import math
from types import SimpleNamespace

import numpy as np

SMOOTH = {}
# Other ways to give a `limit`, which only a run then knows.
LIMIT, LIMITS, SETTINGS = 1e-13, np.array([1.0, 1e-13]), SimpleNamespace(limit=1e-13)


def disguises(plain):
    def register(function):
        SMOOTH[function] = plain
        return function

    return register


identity = disguises(lambda u: u)


@identity
def parts(u):
    return max(u, 0.0) + min(u, 0.0)


@identity
def rectifiers(u):
    return np.maximum(u, 0.0) - np.maximum(-u, 0.0)


@identity
def signed_size(u):
    return np.sign(u) * abs(u)


@identity
def copied_sign(u):
    return math.copysign(abs(u), u)


@identity
def nested_kinks(u):
    above = max(u, 0.0)
    return max(above, -above) - abs(min(abs(u) - above, max(-u, 0.0)))


@identity
def clipped_and_rest(u):
    kept = np.clip(u, 0.0, 1.0)
    return kept + np.where(u < 0.0, u, 0.0) + np.where(u > 1.0, u - 1.0, 0.0)


@identity
def sorted_sum(u):
    low, middle, high = sorted([u, 0.0, 2.0 * u])
    return (low + middle + high) / 3.0


@identity
def extremes(u):
    pair = np.array([3.0 * u, -2.0 * u])
    return pair.max() + pair.min()


@identity
def whole_and_fraction(u):
    return math.floor(u) + u % 1.0


@identity
def skipped_zero(u):
    total = 0.0
    for part in (0.25 * u, 0.75 * u):
        if part != 0.0:
            total += part
    return total


@disguises(lambda u: u * u)
def squared_length(u):
    length = math.hypot(0.6 * u, 0.8 * u)
    return length * length


@disguises(lambda u: cmath.log(1 + cmath.exp(u)) - math.log(2))
def stable_softplus(u):
    return max(u, 0.0) + math.log1p(math.exp(-abs(u))) - math.log(2)


@disguises(cmath.tanh)
def two_sided_tanh(u):
    if u >= 0.0:
        return 2.0 / (1.0 + math.exp(-2.0 * u)) - 1.0
    grown = math.exp(2.0 * u)
    return (grown - 1.0) / (grown + 1.0)


@disguises(cmath.sin)
def small_angle(u, limit=1e-9):
    return 0.0 if abs(u) < limit else math.sin(u)


@disguises(cmath.sin)
def two_bounds(u, limit=1e-10):
    return 0.0 if -limit < u < limit else math.sin(u)


@disguises(lambda u: cmath.exp(u) - 1)
def close_to_one(u):
    grown = math.exp(u)
    return 0.0 if math.isclose(grown, 1.0) else grown - 1.0


@disguises(cmath.sin)
def along_an_axis(u, limit=1e-12):
    vector = np.array([u, 0.0])
    angle = np.linalg.norm(vector)
    return 0.0 if angle < limit else math.sin(angle) * (vector / angle)[0]


@disguises(cmath.sin)
def floored_divisor(u, limit=1e-30):
    return math.sin(abs(u)) * u / max(abs(u), limit)


@disguises(lambda u: sum(u**k / math.factorial(k + 1) for k in range(1, 40)))
def growth_rate(u, limit=1e-7):
    return 0.0 if abs(u) < limit else math.expm1(u) / u - 1.0


@disguises(cmath.sin)
def wide_small_angle(u):
    return 0.0 if abs(u) < 1e-3 else math.sin(u)


@disguises(lambda u: sum(u**k / math.factorial(k + 1) for k in range(1, 40)))
def short_series(u):
    return u / 2 if -1e-2 < u < 1e-2 else math.expm1(u) / u - 1.0


@disguises(lambda u: sum(u**k / math.factorial(k + 1) for k in range(1, 40)))
def mended_nan(u):
    ratios = np.expm1(np.array([u, 1.0])) / np.array([u, 1.0])
    ratios[np.isnan(ratios)] = 1.0
    return ratios[0] - 1.0


@disguises(lambda u: sum(u**k / math.factorial(k + 1) for k in range(1, 40)))
def shifted_quotient(u):
    shifted = u + 1e-20
    return math.expm1(shifted) / shifted - 1.0


@identity
def tidy(u):
    return (round(float(u), 15) + np.round(np.array([u]), 15)[0]) / 2


@disguises(lambda u: cmath.exp(-cmath.sin(u) / 10 - 1) - math.exp(-1))
def steps_to_an_end(u):
    end, t, y = 1.0 + math.sin(u) / 10, 0.0, 1.0
    while t < end - 1e-12:
        step = min(0.1, end - t)
        t, y = t + step, y * math.exp(-step)
    return y - math.exp(-1)


@disguises(cmath.sin)
def beside_a_number(u):
    return 0.0 if 100.0 - 1e-10 < u + 100.0 < 100.0 + 1e-10 else math.sin(u)


@disguises(cmath.asinh)
def newton(u, limit=1e-13):
    root = 0.0
    while abs(math.sinh(root) - u) > limit:
        root -= (math.sinh(root) - u) / math.cosh(root)
    return root


@disguises(cmath.asinh)
def secant(u, limit=1e-12):
    old, new = 1.0, 0.0
    for _ in range(100):
        miss = math.sinh(new) - u
        if abs(miss) < limit:
            break
        old, new = new, new - miss * (new - old) / (math.sinh(new) - math.sinh(old))
    return new


@identity
def fixed_point(u, limit=1e-12):
    guess = 0.0
    while True:
        better = u + 0.5 * (math.sin(guess) - math.sin(u))
        if abs(better - guess) < limit:
            return better
        guess = better


@identity
def relaxation(u, limit=1e-12):
    state, target = np.zeros(2), np.array([u, 2.0 * u])
    while not np.all(np.abs(state - target) < limit):
        state = 0.25 * state + 0.75 * target
    return state[1] - state[0]


@identity
def slow_mode(u):
    state, rates, load = np.zeros(2), np.array([0.1, 0.8]), np.array([1.0, 0.2 * u])
    while True:
        state, before = rates * state + load, state
        if np.max(np.abs(state - before)) < 1e-13:
            return state[1]


@identity
def slow_mode_of_numbers(u):
    fast = slow = 0.0
    while abs(1.0 - fast) + abs(u - slow) > 1e-13:
        fast, slow = fast + 0.9 * (1.0 - fast), slow + 0.2 * (u - slow)
    return slow + u * (fast - 1.0)


@disguises(cmath.sin)
def series(u, limit=1e-17):
    term, total, k = u, 0.0, 1
    while abs(term) > limit:
        total, term, k = total + term, -term * u * u / ((k + 1) * (k + 2)), k + 2
    return total


@disguises(cmath.asinh)
def bisection(u, limit=1e-14):
    low, high = -8.0, 8.0
    while high - low > limit:
        middle = (low + high) / 2
        if math.sinh(middle) < u:
            low = middle
        else:
            high = middle
    return 0.5 * (low + high)


@disguises(cmath.asinh)
def bisection_by_signs(u):
    low, high = u - 9.0, u + 7.0
    at_low = math.sinh(low) - u
    for _ in range(70):
        middle = low + 0.5 * (high - low)
        at_middle = math.sinh(middle) - u
        if at_middle == 0.0:
            return middle
        if at_low * at_middle < 0.0:
            high = middle
        else:
            low, at_low = middle, at_middle
    return middle


@disguises(cmath.asinh)
def bisection_by_steps(u):
    root, step = -7.0, 15.0
    for _ in range(60):
        step *= 0.5
        if np.sign(math.sinh(root + step) - u) <= 0:
            root += step
    return root


@disguises(lambda u: cmath.asinh(u) + cmath.asinh(2 * u))
def bisection_of_arrays(u):
    wanted, low, high = np.array([u, 2.0 * u]), np.full(2, -7.0), np.full(2, 8.0)
    for _ in range(60):
        middle = 0.5 * (low + high)
        is_low = np.sinh(middle) < wanted
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return low.sum()


@disguises(cmath.asinh)
def bisection_by_arithmetic(u):
    low, high = -7.0, 8.0
    for _ in range(60):
        middle = (low + high) / 2
        is_low = float(math.sinh(middle) < u)
        low, high = is_low * middle + (1 - is_low) * low, is_low * high + (1 - is_low) * middle
    return low


@disguises(cmath.asinh)
def newton_with_a_flag(u, limit=1e-13):
    root, is_done = 0.0, False
    while not is_done:
        miss = math.sinh(root) - u
        is_done = abs(miss) < limit
        if not is_done:
            root -= miss / math.cosh(root)
    return root


@disguises(lambda u: cmath.asinh(u) + cmath.asinh(u + 1))
def bisection_of_arrays_with_a_break(u):
    wanted, low, high = np.array([u, u + 1.0]), np.full(2, -7.0), np.full(2, 8.0)
    for _ in range(100):
        middle = 0.5 * (low + high)
        miss = np.sinh(middle) - wanted
        if np.all(np.abs(miss) < 1e-12):
            break
        low, high = np.where(miss < 0, middle, low), np.where(miss < 0, high, middle)
    return middle.sum()


@identity
def rest_of_a_rectifier(u):
    above = np.maximum(u, 0.0)
    return above - abs(u - above)


@disguises(cmath.sin)
def in_decibels(u):
    return 0.0 if 20 * np.log10(abs(u) + 1e-300) < -200 else math.sin(u)


@disguises(cmath.sin)
def within_a_computed_bound(u):
    return 0.0 if abs(u) < math.cosh(u) / 1e9 else math.sin(u)


@identity
def quantised(u):
    return math.floor(u * 2**50) / 2**50


@disguises(cmath.asinh)
def newton_to_some_digits(u):
    root = 0.0
    while -np.log10(abs(math.sinh(root) - u)) < 13:
        root -= (math.sinh(root) - u) / math.cosh(root)
    return root


@disguises(cmath.asinh)
def damped_newton(u):
    root = 0.0
    for _ in range(200):
        step = (math.sinh(root) - u) / math.cosh(root)
        root -= 0.7 * step
        if step * step < 1e-27:
            break
    return root


@identity
def slow_mode_in_a_list(u):
    state = [0.0]
    while len(state) < 2:
        state.append(0.0)
    while True:
        changes = [0.9 * (1.0 - state[0]), 0.2 * (u - state[1])]
        state[0], state[1] = state[0] + changes[0], state[1] + changes[1]
        if abs(changes[0]) + abs(changes[1]) < 1e-14:
            return state[1]


@disguises(cmath.asinh)
def illinois(u, limit=1e-13):
    a, b = -7.0, 8.0
    at_a, at_b = math.sinh(a) - u, math.sinh(b) - u
    for _ in range(200):
        c = (a * at_b - b * at_a) / (at_b - at_a)
        at_c = math.sinh(c) - u
        if abs(at_c) < limit:
            break
        a, at_a = (b, at_b) if at_c * at_b < 0 else (a, at_a / 2)
        b, at_b = c, at_c
    return c


@identity
def from_a_sentinel(u, limit=1e-13):
    guess, old = 0.0, math.inf
    while True:
        guess = u + 0.5 * (math.sin(guess) - math.sin(u))
        if abs(math.exp(guess) - old) < limit:
            return guess
        old = math.exp(guess)


@disguises(cmath.sin)
def by_its_exponent(u):
    return 0.0 if u == 0 or math.frexp(u)[1] < -40 else math.sin(u)


@disguises(cmath.sin)
def larger_logarithm(u):
    return 0.0 if max(np.log10(abs(u)), np.log10(abs(u * 2))) < -12 else math.sin(u)


@disguises(cmath.asinh)
def newton_from_a_root(u):
    root, step = math.sqrt(abs(u)) + 0.5, 1.0
    while abs(step) > 1e-14:
        step = (math.sinh(root) - u) / math.cosh(root)
        root -= step
    return root


@disguises(cmath.asinh)
def widened_bracket(u):
    low, high = -8.0, 0.0
    while math.sinh(high) < u:
        low, high = high, high + 1.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if math.sinh(middle) < u else (low, middle)
    return high
