"""The compiled support code is kept with the installation, or else in the user's cache."""

import pytest

from adsil.backend.support import build
from adsil.runtime import native_loader


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """The parts that get compiled, with the installation's copies under `tmp_path / "home"`."""
    parts, compile_part = [], build.compile_part
    monkeypatch.setenv("ADSIL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(build, "_home", lambda part: tmp_path / "home" / part)
    monkeypatch.setattr(build, "compile_part", lambda p: parts.append(p) or compile_part(p))
    return parts


def test_a_damaged_or_stale_copy_is_replaced(compiled, monkeypatch, tmp_path):
    code, kept = native_loader._object_code("special"), tmp_path / "home" / "special"
    assert (native_loader._object_code("special"), len(compiled)) == (code, 1)
    kept.write_bytes(kept.read_bytes()[:-1])
    assert (native_loader._object_code("special"), len(compiled)) == (code, 2)
    monkeypatch.setattr(build, "version", lambda: "another")
    assert (native_loader._object_code("special"), len(compiled)) == (code, 3)
    assert not (tmp_path / "cache").exists()


def test_an_installation_that_cannot_be_written_compiles_once(compiled, tmp_path):
    (tmp_path / "home").touch()
    assert native_loader._object_code("special") == native_loader._object_code("special")
    assert compiled == ["special"]
