"""Importing this registers every complex form."""

from adsil.frontend.library.complex import arithmetic, functions, linalg, structure  # noqa: F401
