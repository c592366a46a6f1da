"""Other people's programs that some tests drive."""

import os
import shutil

import pytest


def require_program(*names):
    """The path of the first that is installed. With none the test is skipped, or fails in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {names[0]}")
