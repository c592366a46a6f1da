"""Tree definitions, and the trees that are assembled from them."""

from collections import namedtuple

import numpy as np
import pytest

from adsil.runtime import treedefs
from adsil.runtime.assembly import assemble, take_apart
from adsil.runtime.columns import Columns
from adsil.runtime.treedefs import (
    Absent,
    Array,
    Constant,
    Either,
    List,
    Node,
    Scalar,
    Stream,
    same_structure,
)

Point = namedtuple("Point", "x y")


def test_a_tree_is_taken_apart_and_assembled_again():
    tree, values = {"at": Point(1.5, 2), "name": "a", "grid": [np.eye(2)]}, []
    treedef = take_apart(tree, values)
    assert treedefs.leaves(treedef) == [Scalar(float), Scalar(int), Array(float, 2)]
    assert repr(assemble(treedef, iter(values))) == repr(tree)


def test_a_stream_holds_lists_and_fields_that_may_be_absent():
    item = Node(dict, ("x",), (Either((Absent(), None, Scalar(float))),))
    floats, integers = np.array([0.5]), np.array([2, 2, 0])
    assert assemble(Stream(List(item)), iter([floats, integers])) == [{"x": 0.5}, {}]


def test_a_long_list_is_described_in_the_same_terms():
    columns = Columns([Point(float(n), "ab"[n % 2]) for n in range(20)], set())
    names = treedefs.Label(("a", "b"))
    assert columns.treedef == Node(Point, (0, 1), (Scalar(float), names))


def test_structures_are_the_same_whether_or_not_scalars_are_numpys():
    assert same_structure(List(Scalar(float)), List(Scalar(np.float64)))
    assert not same_structure(List(Scalar(float)), Stream(Scalar(float)))
    assert not same_structure(Constant(1), Constant(True))


def test_spelled_source_makes_an_equal_definition():
    treedef = Node(dict, ((1, "a"),), (Either((None, Absent(), Array(bool, 2))),))
    source = treedefs.spell(treedef, lambda part: getattr(part, "__name__", repr(part)))
    assert eval(source) == treedef


@pytest.mark.parametrize("walk", [treedefs.leaves, lambda treedef: assemble(treedef, iter(()))])
def test_a_case_that_an_encoding_lacks_is_an_error(walk):
    with pytest.raises(AssertionError, match="cannot hold Tape"):
        walk(treedefs.Tape())
