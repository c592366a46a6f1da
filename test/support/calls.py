"""For tests of the public functions: comparing trees, counting compilations, finite differences."""

import contextlib
from unittest import mock

import numpy as np

from adsil.api.boundary import compilation


def assert_tree(found, expected, rtol=1e-12, path="result"):
    """The same classes of container, the same keys and shapes, and close numbers."""
    if isinstance(expected, dict | list | tuple) or hasattr(expected, "__dict__"):
        assert type(found) is type(expected), f"{path}: {found!r}"
        if isinstance(expected, list | tuple):
            found, expected = dict(enumerate(found)), dict(enumerate(expected))
        elif not isinstance(expected, dict):
            found, expected = vars(found), vars(expected)
        assert list(found) == list(expected), path
        for key in expected:
            assert_tree(found[key], expected[key], rtol, f"{path}[{key!r}]")
    elif expected is None or isinstance(expected, str):
        assert found == expected, path
    else:
        assert found is not None and np.shape(found) == np.shape(expected), f"{path}: {found!r}"
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=rtol, err_msg=path)


@contextlib.contextmanager
def compilations():
    """Gives a mock whose `call_count` is the number of compilations so far."""
    with mock.patch.object(compilation, "compile_call", wraps=compilation.compile_call) as spy:
        yield spy


def differences(f, x, step=1e-5):
    """The Jacobian of plain Python's `f` at an array, by central differences."""
    columns = [
        (np.asarray(f(x + nudge)) - np.asarray(f(x - nudge))) / (2 * step)
        for nudge in step * np.eye(x.size).reshape(x.size, *x.shape)
    ]
    return np.stack(columns, axis=-1).reshape(columns[0].shape + x.shape)
