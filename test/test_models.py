"""Whole models in their authors' style: the value is Python's, the gradient finite differences'."""

import copy
import dataclasses
import importlib
from pathlib import Path

import numpy as np
import pytest
from support.library_cases import slope

import adsil

MODELS = sorted(path.stem for path in Path(__file__).with_name("models").glob("*.py"))


def as_vector(tree):
    if dataclasses.is_dataclass(tree):
        tree = vars(tree)
    if isinstance(tree, (dict, list)):
        parts = tree.values() if isinstance(tree, dict) else tree
        return np.concatenate([as_vector(part) for part in parts])
    return np.ravel(tree)


def refilled(tree, numbers):
    """A tree like this one, with floats taken from an iterator."""
    if dataclasses.is_dataclass(tree):
        return type(tree)(**refilled(vars(tree), numbers))
    if isinstance(tree, dict):
        return {key: refilled(part, numbers) for key, part in tree.items()}
    if isinstance(tree, list):
        return [refilled(part, numbers) for part in tree]
    if isinstance(tree, np.ndarray):
        return np.fromiter(numbers, float, tree.size).reshape(tree.shape)
    return float(next(numbers))


@pytest.mark.parametrize("name", MODELS)
def test_value_and_gradient(name):
    model = importlib.import_module(f"models.{name}")
    first, *rest = model.args()
    start = as_vector(first)

    def value_at(vector):
        return model.f(refilled(first, iter(vector)), *copy.deepcopy(rest))

    wanted = [slope(lambda h, e=e: value_at(start + h * e)) for e in np.eye(len(start))]
    value, gradient = adsil.value_and_grad(model.f)(*model.args())
    assert value == pytest.approx(value_at(start), rel=1e-9)
    assert type(gradient) is type(first)
    np.testing.assert_allclose(as_vector(gradient), wanted, 1e-5, 1e-7 * np.abs(wanted).max())
