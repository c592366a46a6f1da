"""pmap on two real MPI processes."""

import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.programs import require_program

SCRIPT = Path(__file__).with_name("on_ranks.py")


@pytest.fixture(scope="module")
def mpiexec():
    return require_program(str(Path(sys.executable).with_name("mpiexec")), "mpiexec")


@pytest.fixture(scope="module")
def ranks(mpiexec, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    subprocess.run([mpiexec, "-n", "2", sys.executable, SCRIPT, folder], check=True, timeout=300)
    return [pickle.loads((folder / rank).read_bytes()) for rank in "01"]


def test_a_fit_is_the_same_on_threads_and_ranks(ranks, monkeypatch):
    script = runpy.run_path(str(SCRIPT))
    wanted = np.linalg.lstsq(script["INPUTS"].reshape(-1, 3), script["TARGETS"].ravel())[0]
    assert_allclose(ranks[0]["fit"], wanted, rtol=1e-10)
    for threads in "12":
        monkeypatch.setenv("ADSIL_NUM_THREADS", threads)
        found = script["fit"]("threads")
        assert_allclose([seen["fit"] for seen in ranks], [found] * 2, rtol=1e-14)


def test_every_rank_gets_the_whole_result(ranks):
    for seen in ranks:
        assert_array_equal(seen["gradient"], [14.0] * 3)
        assert_array_equal(seen["order"], [1e16, 1, 1, -1e16, 1])
        assert_array_equal(seen["masked NaN"], [[0.25], [1]])
        assert_array_equal(seen["one device"], [9.0])


def test_a_log_is_gathered(ranks):
    assert [seen["own taps"] for seen in ranks] == [2, 4]
    for seen in ranks:
        assert_array_equal(seen["merged"], [[1, 2, 4], [14, 14, 14]])


def test_a_failure_reaches_every_rank(ranks):
    for seen in ranks:
        for case, rank in (("failure while waiting", 1), ("failure while working", 0)):
            assert isinstance(seen[case], KeyError)
            assert f"on rank {rank}" in seen[case].__notes__
        assert seen["taps before failure"].tolist() == [-1, np.inf]
        assert "device 0 does not reach this collective" in str(seen["missed collective"])
        assert "the mapped axis has size" in str(seen["sizes"])
        assert_array_equal(seen["afterwards"], [3, 6])


def test_a_rank_whose_program_has_ended_is_missed(ranks):
    assert "the program has ended on rank 1" in str(ranks[0]["alone"])


def test_threads_get_their_own_results(ranks):
    for seen in ranks:
        assert_array_equal(seen["threads"], [[2, 2], [200, 200]])


def test_a_large_collective_goes_in_pieces(ranks):
    for seen in ranks:
        assert_array_equal(seen["in pieces"], [3 * np.arange(1000) + 3000] * 3)


JOIN = "adsil.pmap(abs, backend='mpi')"


@pytest.mark.parametrize(
    ("options", "before", "failure", "waiting"),
    [
        ([], "", "raise KeyError", JOIN),
        ([], JOIN, "raise KeyError", "world.Barrier()"),
        (["-m", "mpi4py"], JOIN, "raise KeyError", "world.Barrier()"),
        (["-m", "mpi4py"], JOIN, "raise SystemExit(3)", "world.Barrier()"),
        ([], "", "sys.exit(3)", JOIN),
        ([], "", "raise SystemExit(3)", "world.Barrier()"),
    ],
)
def test_a_failed_rank_ends_the_job(mpiexec, options, before, failure, waiting):
    start = "import adsil, sys\nfrom mpi4py.MPI import COMM_WORLD as world"
    code = f"{start}\n{before}\nif world.rank: {failure}\n{waiting}"
    command = [mpiexec, "-n", "2", sys.executable, *options, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == (1 if "KeyError" in failure else 3)
