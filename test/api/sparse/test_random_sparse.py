"""Sparse derivatives of random programs against the dense ones, on both sides of their branches."""

import os

import numpy as np
import pytest
from support.random_sparse import SIZE, program
from support.sources import define

import adsil

COUNT = int(os.environ.get("ADSIL_TEST_SPARSE", "5"))


@pytest.mark.parametrize("seed", range(COUNT))
def test_against_dense(seed):
    scope, rng = define(program(seed)), np.random.default_rng(seed)
    sparse, dense, name = [
        (adsil.sparse_jacobian, adsil.jacfwd, "f"),
        (adsil.sparse_hessian, adsil.hessian, "total"),
    ][seed % 3 == 2]
    sparse, dense = sparse(scope[name]), dense(scope[name])
    for x in rng.normal(size=(12, SIZE)):
        np.testing.assert_allclose(
            sparse(x).toarray(), dense(x), 1e-9, 1e-12, err_msg=program(seed)
        )
