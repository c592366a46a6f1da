"""`adsil.explain` on Python models. The line to blame carries the comment `# here`."""

import json
import math
from dataclasses import dataclass

import numpy as np
import pytest
from support.commands import run_command

import adsil

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def blamed(function, *args, **options):
    fault = adsil.explain(function, **options)(*args)
    assert fault.source.endswith("# here"), str(fault)
    assert str(fault).startswith(f"{__file__}:{fault.line}:{fault.column}: error: ")
    return fault


@dataclass
class Probe:
    gain: float
    offset: float
    spare: float


def length(dx, dy):
    return math.sqrt(dx * dx + dy * dy)  # here


def survey(probe, rows):
    total = probe.spare
    for i in range(rows):
        for j in range(5):
            total += length(probe.gain * (i % 2 - 1), probe.offset * (j - 3))
    return total


def test_a_singular_slope_is_described_in_full():
    fault = blamed(survey, Probe(2.0, 3.0, 1.0), 6)
    assert (fault.kind, fault.iterations, fault.count) == ("singular", (1, 3), 3)
    assert fault.values == {"dx * dx + dy * dy": 0.0, "dx": 0.0, "dy": 0.0}
    assert fault.affected == ("probe.gain", "probe.offset")
    assert [caller.function for caller in fault.stack] == ["survey"]
    assert "hypot" in str(fault)
    assert adsil.explain(survey)(Probe(2.0, 3.0, 1.0), 1) is None


def test_a_bad_value_is_traced_to_where_it_began():
    def model(x, data):
        logs = np.log(data)  # here
        weights = logs / np.sum(logs)
        return np.sum(np.tanh(weights * x))

    fault = blamed(model, np.ones(4), np.array([2.0, 3.0, -1.0, -4.0]))
    assert (fault.kind, fault.count, fault.values) == ("value", 2, {"data[2]": -1.0})


def test_a_bad_argument_is_named():
    def model(x, scale):
        y = x * x
        return y * scale  # here

    fault = blamed(model, 2.0, math.nan)
    assert fault.kind == "value" and math.isnan(fault.values["scale"])


def test_a_derivative_that_grows_is_told_from_a_value_that_does():
    def chaotic(x, steps):
        for _ in range(steps):
            x = 4.0 * x * (1.0 - x)  # here
        return x

    def doubling(x, steps):
        for _ in range(steps):
            x = x * np.float64(2.0)  # here
        return np.sin(x)

    backward, forward = blamed(chaotic, 0.3, 5000), blamed(doubling, 1.0, 2000)
    assert backward.kind == forward.kind == "overflow"
    # The map's Lyapunov exponent is log 2, and a float ends at 2**1024.
    assert backward.iterations[0] == pytest.approx(5000 - 1024, abs=20)
    assert forward.iterations == (1023,) and "going forward" in str(forward)


def test_what_cannot_reach_the_gradient_is_not_counted():
    def model(x, keep):
        harmless = np.where(x > 0, np.log(x), 0.0)
        roots = np.sqrt(np.where(keep, x, 0.0))  # here
        return np.sum(harmless) + np.sum(roots[1:])

    fault = blamed(model, np.array([0.0, 0.0, 0.0, 0.0, 4.0]), np.array([1, 0, 1, 0, 1], bool))
    assert fault.count == 1


def test_other_faults_are_listed():
    def model(a, b):
        first = math.sqrt(a)  # here
        return first + math.acos(b)

    fault = blamed(model, 0.0, 1.0, argnums=(0, 1))
    assert f"also {__file__}:{fault.line + 1}: acos has an infinite slope at 1" in str(fault)
    assert adsil.explain(model, 1)(0.0, 0.5) is None


def test_a_recursive_call_is_in_the_stack():
    def descend(x, depth):
        if depth == 0:
            return x**0.25  # here
        return descend(x - 1.0, depth - 1)

    assert [caller.function for caller in blamed(descend, 3.0, 3).stack] == ["descend"] * 3


def test_a_fault_is_followed_through_matrix_products():
    def network(w, x):
        scaled = x / np.sum(x, axis=0)  # here
        return np.sum(np.tanh(w @ np.tanh(w @ scaled)))

    x = np.ones((20, 30))
    assert adsil.explain(network)(np.eye(20), x) is None
    x[:, 7] = 0.0
    assert blamed(network, np.eye(20), x).count == 20


def test_a_written_rule_is_blamed_at_its_call():
    @adsil.custom_vjp
    def root(x):
        return np.sqrt(x)

    root.defvjp(lambda x: (np.sqrt(x), x), lambda x, g: (g / (2 * np.sqrt(x)),))

    def model(x):
        total = 0.0
        for k in range(4):
            total += np.sum(root(x * (k % 2)))  # here
        return total

    fault = blamed(model, np.ones(3))
    assert (fault.kind, fault.iterations, fault.count) == ("singular", (0,), 2)


def test_a_bad_element_is_not_a_factorisations_fault():
    def model(matrix):
        return np.sum(np.linalg.cholesky(matrix))  # here

    fault = blamed(model, np.array([[np.nan]]))
    assert fault.kind == "value" and "cholesky() is given nan" in str(fault)


def test_a_second_derivative_is_explained():
    def stress(x):
        return x**1.5  # here

    assert adsil.explain(stress)(0.0) is None
    blamed(adsil.grad(stress), 0.0)


def test_grad_points_to_the_command(tmp_path):
    file = tmp_path / "model.py"
    file.write_text("import math\n\ndef f(x):\n    return math.sqrt(x)\n")
    assert f"adsil explain {file} 0.0" in run_command("adsil", "grad", file, 0.0).err
    status, out, _ = run_command("adsil", "explain", file, 0.0, "--json")
    assert status == 1
    assert json.loads(out).items() >= {"line": 4, "values": {"x": 0.0}, "affected": ["x"]}.items()
    assert run_command("adsil", "explain", file, 1.0)[:2] == (0, "the gradient is finite\n")


def spread(x):
    return np.sqrt(np.mean(x * x) - np.mean(x) ** 2)  # here


def angle(u, v):
    return np.arccos(u @ v / (np.linalg.norm(u) * np.linalg.norm(v)))  # here


@pytest.mark.parametrize("function", [spread, angle])
def test_where_rounding_decides_it_sees_what_grad_saw(function):
    random, faults = np.random.default_rng(1), 0
    gradient, explanation = adsil.grad(function), adsil.explain(function)
    for _ in range(60):
        u = random.normal(size=70)
        args = [np.full(90, u[0])] if function is spread else [u, u * random.uniform(1, 3)]
        fault = explanation(*args)
        assert (fault is None) == np.isfinite(gradient(*args)).all()
        if fault:
            faults += 1
            assert fault.source.endswith("# here") and "rounding decides" in str(fault)
    assert 0 < faults < 60


def test_an_exact_fault_is_not_put_down_to_rounding():
    assert not blamed(survey, Probe(2.0, 3.0, 1.0), 6).rounding


def test_a_result_may_be_a_tree_of_arrays():
    def residuals(x):
        near = np.sqrt(x[1:] - x[:-1])  # here
        return {"near": near, "far": (x[0] * x[-1], 2)}

    assert blamed(residuals, np.array([1.0, 2.0, 2.0, 5.0])).affected == ("x",)
    assert adsil.explain(residuals)(np.array([1.0, 2.0, 3.0, 5.0])) is None


def test_effects_happen_once(capfd):
    def model(x, state):
        print("called")
        state["count"] += 1
        x[0] -= 1.0
        return np.sum(np.sqrt(x))  # here

    x, state = np.array([1.0, 4.0]), {"count": 0}
    assert blamed(model, x, state).values == {"x[0]": 0.0}
    assert (x.tolist(), state, capfd.readouterr().out) == ([0, 4], {"count": 1}, "called\n")
