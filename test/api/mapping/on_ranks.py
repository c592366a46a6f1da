"""What test_mpi.py runs on each rank. Each writes what it saw to a file of its own."""

import pickle
import sys
import threading
from pathlib import Path

import numpy as np

import adsil
from adsil.runtime.devices import ranks

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(4, 25, 3))
TARGETS = INPUTS @ [1.0, -2.0, 0.5] + 0.1 * RNG.normal(size=(4, 25))
LOG = adsil.TapLog()


def loss(weights, inputs, targets):
    return np.mean((inputs @ weights - targets) ** 2)


def descend(weights, inputs, targets):
    for _ in range(80):
        weights = weights - 0.3 * adsil.pmean(adsil.grad(loss)(weights, inputs, targets), "shard")
    return weights


def fit(backend):
    mapped = adsil.pmap(descend, "shard", in_axes=(None, 0, 0), out_axes=None, backend=backend)
    return mapped(np.zeros(3), INPUTS, TARGETS)


def device(x):
    x = adsil.id_tap(LOG, x)
    if x == -1:
        raise KeyError("no such scenario")
    while x == np.inf:
        x = x + 1
    return x * adsil.psum(x, "i") if x != 0 else x


def root_or_itself(x):
    return np.sum(np.where(x > 0, np.sqrt(x), x))


def outcome(function, x):
    try:
        return function(np.array(x))
    except Exception as error:
        return error


def in_threads(mapped, rank):
    """Each rank has its threads call in another order."""
    found = {}
    for x in (1.0, 10.0)[:: -1 if rank else 1]:
        thread = threading.Thread(target=lambda x=x: found.update({x: mapped(np.full(2, x))}))
        thread.start()
        thread.join()
    return found[1.0], found[10.0]


def main(folder):
    from mpi4py import MPI

    rank, mapped = MPI.COMM_WORLD.Get_rank(), adsil.pmap(device, "i", backend="mpi")
    seen = {"fit": fit("mpi")}
    seen["gradient"] = adsil.grad(lambda x: np.sum(mapped(x)))(np.array([1.0, 2, 4]))
    seen["own taps"], seen["merged"] = len(LOG.records), LOG.merged()
    slopes = adsil.pmap(adsil.grad(root_or_itself), backend="mpi")
    seen["masked NaN"] = slopes(np.array([[4.0], [-1.0]]))
    seen["order"] = outcome(mapped, [1e16, 1, 1, -1e16, 1])
    seen["one device"] = outcome(mapped, [3.0])
    seen["failure while waiting"] = outcome(mapped, [1.0, -1])
    seen["failure while working"] = outcome(mapped, [-1, np.inf])
    seen["taps before failure"] = LOG.merged()[-1]
    seen["missed collective"] = outcome(mapped, [0.0, 1])
    seen["sizes"] = outcome(mapped, [1.0] * (2 + rank))
    seen["threads"] = in_threads(mapped, rank)
    ranks.MAX_BYTES = 1000
    wide = np.arange(3000.0).reshape(3, -1)
    seen["in pieces"] = adsil.pmap(lambda x: adsil.psum(x, "i"), "i", backend="mpi")(wide)
    seen["afterwards"] = outcome(mapped, [1.0, 2])
    if rank == 0:
        seen["alone"] = outcome(mapped, [1.0, 2])
    Path(folder, str(rank)).write_bytes(pickle.dumps(seen))


if __name__ == "__main__":
    main(sys.argv[1])
