"""What SciPy itself gives back, where compiled code calls it."""

import numpy as np
import pytest
from scipy import optimize, sparse
from support.against_python import interpreted

import adsil


def _places(x):
    steps = np.arange(2)
    narrow, wide = sparse.diags_array(x), sparse.csr_array((x, (steps, steps)))
    return [matrix.nonzero()[0] for matrix in (narrow, wide.T, narrow + wide)]


def test_indices_have_scipys_dtype():
    found = interpreted(adsil.jit(_places))(np.ones(2))
    assert [one.dtype for one in found] == [one.dtype for one in _places(np.ones(2))]


def test_a_result_with_no_derivative_names_the_call():
    with pytest.raises(adsil.CompileError, match=r"cannot differentiate scipy\.optimize\.nnls"):
        adsil.vjp(lambda b: optimize.nnls(np.eye(2), b)[0], np.ones(2))
