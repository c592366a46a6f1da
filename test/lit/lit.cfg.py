"""FileCheck tests of the commands. Run them with `.venv/bin/lit -v test/lit`."""

# ruff: noqa: F821 - lit supplies `config`
import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

import lit.formats

here = Path(__file__).resolve().parent
scratch = tempfile.mkdtemp(prefix="adsil-lit-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)

config.name = "adsil"
config.test_format = lit.formats.ShTest()
config.suffixes = [".sil", ".test", ".py"]
config.excludes = ["Inputs", "lit.cfg.py"]
config.test_source_root = str(here)
config.test_exec_root = scratch
config.substitutions.append(("%examples", str(here.parents[1] / "examples")))
config.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
config.environment["ADSIL_CACHE_DIR"] = os.path.join(scratch, "cache")
config.environment["PYTHONUTF8"] = "1"

# For `REQUIRES: gdb`. In CI a missing program fails its tests.
for program in ("gcc", "gdb", "llvm-dwarfdump"):
    if shutil.which(program) or os.environ.get("CI") == "true":
        config.available_features.add(program)
