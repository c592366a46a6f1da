# ruff: noqa: UP031
import contextlib
import math


def elif_chain(x, n):
    if x < -1:
        y = -x
    elif x < 1 and n > 2:
        y = x * x
    elif not n or x > 2:
        return 3 * x
    else:
        y = 1
    return y * x


def loop_with_else(x, n):
    for i in range(n):
        if i * x > 2:
            break
        if i == 1:
            continue
        x += 0.25 * i
    else:
        x = x * x
    return x


def while_with_else(x, n):
    while n > 0:
        n -= 1
        x = math.sin(x) + 0.5
        if x > 1.4:
            break
    else:
        return -x
    return x * n


def else_breaks_the_outer_loop(x, n):
    total = 0.0
    for i in range(4):
        for j in range(n):
            if j > i:
                break
            total += x * j
        else:
            break
        total *= x
    return total


def loop_variable_after_the_loop(x, n):
    for i in range(n):
        y = x * i
    return y + i


def variable_set_on_one_path(x, n):
    if n > 2:
        y = x * x
    return y


def deleted_variable(x, n):
    y = x
    if n == 3:
        del y
    return y


def ranges(x, n):
    total = 0.0
    for i in range(n, -3, -2):
        total += i * x
    for i in range(-2, 9, n + 1):
        total += i * x * x
    for i in reversed(range(1, n)):
        total = total * 0.5 + i
    return (
        total + len(range(n, 1)) + range(3, 20, 2)[n] + sum(range(10)[n:7:2]) + (n in range(2, 4))
    )


def zero_step(x, n):
    return x * len(range(0, 9, n))


def short_circuits(x, n):
    y = (n and x / n) or 2.5
    z = n > 1 and 0 < x < 2 <= n
    return y + z + (x if n else -x) + (not n)


def walrus(x, n):
    while (y := x * x) < 20 and (n := n - 1) > 0:
        x += y
    squares = [last := k * x for k in range(3)]
    return y + n + last + squares[1]


def none_until_set(x, n):
    best = None
    for i in range(n):
        value = math.sin(i * x)
        if best is None or value > best:
            best = value
    return best * 2


def state_machine(x, n):
    mode, total = "rising", 0.0
    for _ in range(3 * n):
        if mode == "rising":
            total += abs(x)
            mode = "falling" if total > 1.5 else mode
        elif mode in ("falling", "stuck"):
            total *= 0.5
            mode = "rising" if total < 0.6 else "stuck"
    return total + {"rising": 1, "falling": 2, "stuck": 3}[mode] + len(mode)


def assertion(x, n):
    assert n < 4 and x > -1, f"n is {n} and x is {x:.2f}"
    return x


def raising(x, n):
    if n == 0:
        raise LookupError
    if n == 1:
        raise ValueError("bad %d of %5.1f, {}" % (n, x))
    if n == 3:
        raise RuntimeError("at {0} and {where!r}".format(n, where="end")) from None
    return x


class _Diverged(ArithmeticError):
    def __init__(self, step, size):
        super().__init__(f"diverged at step {step}")
        self.size = size


def _grow(x, n):
    for step in range(n):
        x *= 2
        if abs(x) > 4:
            raise _Diverged(step, x)
    return x


def own_exception(x, n):
    return _grow(x, n)


def caught_exception(x, n):
    try:
        y = _grow(x, n) / n + math.sqrt(x)
    except _Diverged as error:
        y = error.size * 3
    except (ZeroDivisionError, ValueError):
        y = x * 5
    else:
        y += 1
    finally:
        x = x * x
    return x + y


def finally_on_every_way_out(x, n):
    total = 0.0
    for i in range(5):
        try:
            if i == n:
                continue
            if i == n + 2:
                break
            total += x
        finally:
            total *= 1.5
    return total


def raised_again(x, n):
    try:
        try:
            return [x, 2 * x][n]
        except IndexError:
            if n > 3:
                raise
            return {"a": x}["b"]
    except KeyError:
        return x * x


class _Scaled:
    def __init__(self, box):
        self.box = box

    def __enter__(self):
        self.box[0] *= 2
        return self.box[0]

    def __exit__(self, kind, error, traceback):
        self.box[0] += 1
        return kind is ZeroDivisionError


def context_manager(x, n):
    box = [x]
    with _Scaled(box) as doubled:
        box[0] += doubled / n
    return box[0]


def suppressed(x, n):
    with contextlib.suppress(ZeroDivisionError):
        x = x / n
    return x


def match_values(x, n):
    match n:
        case 0 | 1:
            return x
        case 3 if x > 0:
            return x * x
        case other:
            return other * x


def match_structures(x, n):
    total = 0.0
    for event in [("push", x), ("scale", 2, x), {"kind": "add", "by": x}, None, [1, 2, 3, x], 2.5]:
        match event:
            case ("push", force):
                total += force
            case ("scale", *factors):
                total *= factors[0] * factors[1]
            case {"kind": "add", **rest}:
                total += rest["by"]
            case None:
                total -= n
            case [first, *_, last]:
                total += first * last
            case float(amount) | int(amount):
                total += amount
    return total


def imports_inside(x, n):
    import math as m
    from math import cos

    return m.sin(x) * cos(n)


def nested_three_deep(x, n):
    total = 0
    for i in range(n):
        for j in range(i):
            k = 0
            while k < j:
                k += 1
                total += x * k / i
    return total


def endless_until_return(x, n):
    while True:
        x = 0.5 * x + 1
        if abs(x - 2) < 0.1 ** (n + 1):
            return x
