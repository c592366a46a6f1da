"""An atomic write replaces a file whole, or leaves no trace."""

import os

import pytest

from adsil.files import write_atomically


def test_a_file_is_replaced_with_the_mode_asked_for(tmp_path):
    path = tmp_path / ("n" * 255)
    path.write_bytes(b"old and longer")
    write_atomically(path, b"new", 0o600)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
    assert os.listdir(tmp_path) == [path.name]


def test_a_failed_write_leaves_the_file_as_it_was(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with pytest.raises(TypeError):
        write_atomically(path, "not bytes")
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"old", ["out"])
