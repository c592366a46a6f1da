"""The peepholes of `fold`: one function for each operation that can be simplified."""

from adsil.passes.scalar.peepholes import algebra, views

PEEPHOLES = algebra.PEEPHOLES | views.PEEPHOLES
