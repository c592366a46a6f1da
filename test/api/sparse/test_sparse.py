"""Sparse Jacobians and Hessians, against closed forms and differences of plain Python."""

import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import adsil

RANDOM = np.random.default_rng(0)


def differences(f, x, step=1e-6):
    columns = [np.ravel(f(x + e) - f(x - e)) / (2 * step) for e in step * np.eye(len(x))]
    return np.transpose(columns)


def stored(matrix):
    return sparse.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)


def assert_fixed_pattern(f, points, entries):
    jacobian = adsil.sparse_jacobian(f)
    first = jacobian(np.zeros(len(points[0])))
    assert type(first) is sparse.csr_array and first.nnz == entries
    for x in points:
        found = jacobian(x)
        assert (stored(found) != stored(first)).nnz == 0
        assert_allclose(found.toarray(), differences(f, x), atol=1e-7)


def test_both_arms_of_a_branch_and_every_exit_of_a_loop_are_stored():
    def f(x):
        if x[0] > 5.0:
            return np.zeros(len(x) - 2)
        out = []
        for i in range(1, len(x) - 1):
            root = 1.0
            while abs(root * root - 2.0 - x[i] ** 2) > 1e-13:
                root = 0.5 * (root + (2.0 + x[i] ** 2) / root)
            if x[i] > 0:
                out.append(root * x[i - 1])
            else:
                out.append(root * x[i + 1])
        return np.array(out)

    assert_fixed_pattern(f, [*RANDOM.normal(size=(3, 8)), np.full(8, 6.0)], 6 * 3)


def test_a_result_may_be_changed_in_place():
    jacobian = adsil.sparse_jacobian(lambda x: x[1:] * x[:-1])
    jacobian(np.zeros(4)).eliminate_zeros()
    assert_array_equal(jacobian(np.arange(3.0)).toarray(), [[1, 0, 0], [0, 2, 1]])
    assert jacobian(np.zeros(4)).nnz == 6
    assert jacobian(np.zeros(1)).shape == (0, 1)


def test_indices_that_the_data_changes_give_the_right_entries():
    def f(x, partners):
        return np.array([x[int(40 * abs(x[i])) % len(x)] * x[j] for i, j in enumerate(partners)])

    jacobian = adsil.sparse_jacobian(f)
    for x in RANDOM.normal(size=(3, 100)):
        for partners in RANDOM.integers(0, 100, size=(2, 100)):
            found = jacobian(x, partners)
            assert found.nnz <= 200
            assert_allclose(found.toarray(), differences(lambda x: f(x, partners), x), atol=1e-6)  # noqa: B023


def test_a_global_table_decides_the_structure_until_it_changes():
    links = np.eye(5, k=1)

    def f(x):
        out = np.zeros(5)
        for i in range(5):
            for j in range(5):
                if links[i, j] != 0:
                    out[i] += links[i, j] * x[j]
        return out

    jacobian = adsil.sparse_jacobian(f)
    assert jacobian(np.ones(5)).nnz == 4
    links[4, 0] = 3.0
    assert_array_equal(jacobian(np.ones(5)).toarray(), links)


def test_a_dense_row_and_a_dense_column_take_few_directions():
    def f(x):
        out = x[0] * x
        out[0] = np.sum(x * x)
        return out

    x = RANDOM.normal(size=30_000)  # as a dense matrix, 7 GB for each lane's arrays
    found = adsil.sparse_jacobian(f)(x)
    assert found.nnz == 3 * len(x) - 2
    assert_allclose(found[[0]].toarray()[0], 2 * x)
    assert_allclose(found[1:, [0]].toarray()[:, 0], x[1:])
    assert_allclose(found.diagonal()[1:], x[0])


def test_a_hessian_with_multipliers_and_a_dense_row():
    def lagrangian(x, multipliers):
        if np.linalg.norm(x) > 1e9:  # only compared, so it adds no entries
            raise ValueError
        return x[0] * np.sum(x[1:] ** 2) + multipliers @ (x[1:-1] * x[2:])

    hessian, x = adsil.sparse_hessian(lagrangian), RANDOM.normal(size=50)
    entries = hessian(x, np.zeros(48)).nnz
    multipliers, half = RANDOM.normal(size=48), np.zeros((50, 50))
    half[0, 1:] = 2 * x[1:]
    half[1:, 1:] = x[0] * np.eye(49) + np.diag(multipliers, 1)
    assert_allclose(hessian(x, multipliers).toarray(), half + half.T)
    assert hessian(x, multipliers).nnz == entries == np.count_nonzero(half + half.T)


@dataclass
class Beam:
    loads: np.ndarray
    stiffness: float
    name: str


def test_trees_are_ordered_as_by_ravel_pytree():
    def f(beam, scale, gains):
        return {"sag": beam.loads / beam.stiffness, "gain": [scale * gains[1][0], 3]}

    beam, gains = Beam(np.array([[1.0, 2.0]]), 4.0, "oak"), [[n + 0.5, 1.0] for n in range(20)]
    wanted = np.zeros((3, 43))
    wanted[:2, 40:] = [[0.25, 0, -1 / 16], [0, 0.25, -2 / 16]]
    wanted[2, 2] = 7.0
    assert_array_equal(adsil.sparse_jacobian(f, argnums=(2, 0))(beam, 7.0, gains).toarray(), wanted)


@adsil.custom_vjp
def bessel(x):
    return special.j0(x)


bessel.defvjp(lambda x: (bessel(x), x), lambda x, ct: (-special.j1(x) * ct,))


def test_linalg_and_written_rules_keep_their_blocks_apart():
    def f(x):
        out = np.empty((len(x) // 3, 2))
        for k in range(len(out)):
            a, b, c = x[3 * k : 3 * k + 3]
            matrix = np.array([[5.0 + a, b], [b, 9.0 + c]])
            out[k] = np.linalg.solve(matrix, np.linalg.eigvalsh(matrix)) * bessel(a)
        return out

    assert_fixed_pattern(f, RANDOM.normal(size=(2, 12)), 4 * 6)


def test_effects_happen_once(capsys):
    def f(x, calls):
        print("called")
        calls += 1
        return np.append(x[0] * x, x @ x)

    calls, x = np.zeros(1), np.arange(1.0, 41.0)
    found = adsil.sparse_jacobian(f)(x, calls).toarray()
    assert (capsys.readouterr().out, calls[0]) == ("called\n", 1)
    assert_allclose(found, differences(lambda x: np.append(x[0] * x, x @ x), x), atol=1e-5)


def test_a_table_that_python_reads_is_never_stale():
    table = pd.DataFrame({"index": [0, 1, 2], "weight": [1.0, 2.0, 3.0]})
    jacobian = adsil.sparse_jacobian(lambda x: x[table["index"].to_numpy()] * table.weight.values)
    assert_array_equal(jacobian(np.ones(3)).toarray(), np.diag([1, 2, 3]))
    table["index"] = [2, 2, 0]
    assert_array_equal(jacobian(np.ones(3)).toarray(), [[0, 0, 1], [0, 0, 2], [3, 0, 0]])


def test_a_random_draw_is_refused_and_not_repeated():
    generator = np.random.default_rng(0)
    with pytest.raises(adsil.CompileError, match="would repeat the effects"):
        adsil.sparse_jacobian(lambda x: x * generator.normal(size=3))(np.ones(3))


@pytest.mark.parametrize("transform", [adsil.sparse_jacobian, adsil.sparse_hessian])
def test_explain_names_the_line_behind_a_nan_entry(transform):
    def f(x):
        lengths = np.sqrt(x * x)
        return lengths if transform is adsil.sparse_jacobian else np.sum(lengths)

    assert np.isnan(transform(f)(np.arange(2.0)).data[0])
    assert "np.sqrt(x * x)" in adsil.explain(transform(f))(np.arange(2.0)).source


def test_compiled_code_may_call_one():
    jacobian = adsil.sparse_jacobian(lambda x: x * x)
    assert_array_equal(adsil.jit(lambda x: jacobian(x).data + x)(np.arange(3.0)), [0, 3, 6])


def test_the_function_s_own_error_comes_out():
    with pytest.raises(IndexError, match="7"):
        adsil.sparse_jacobian(lambda x: x * x[7])(np.ones(3))


@pytest.mark.parametrize("transform", [adsil.sparse_jacobian, adsil.sparse_hessian])
def test_too_dense_for_memory(transform):
    def f(x):
        return np.sum(x) ** 2 if transform is adsil.sparse_hessian else x * np.sum(x)

    with pytest.raises(MemoryError, match=r"\(80000, 80000\).* 6,400,000,000 entries.* 51.2 GB"):
        transform(f)(np.ones(80_000))


def test_a_new_process_compiles_nothing(tmp_path):
    script = tmp_path / "model.py"
    script.write_text(
        "import sys, numpy as np, adsil\n"
        "print(adsil.sparse_jacobian(lambda x: x * x)(np.arange(3.0)).data)\n"
        "print('adsil.frontend.staging' in sys.modules)\n"
    )
    environment = os.environ | {"ADSIL_CACHE_DIR": str(tmp_path / "cache")}
    for compiles in (True, False):
        shown = subprocess.check_output([sys.executable, script], env=environment, text=True)
        assert shown == f"[0. 2. 4.]\n{compiles}\n"
