"""The Python front end: a partial evaluator from a function's AST to IR.

`staging.stage` is the way in, and docs/architecture.md explains the rest. Each of these imports
only those before it: `core`, `python`, `arrays`, `evaluator`, `staging`, `foreign`, `library`.
"""

from adsil.frontend.core.registry import provide

provide("adsil", "adsil.frontend.python.builtins")
provide("adsil", "adsil.frontend.library.math.elementary")
provide("adsil", "adsil.frontend.arrays")
provide("adsil", "adsil.frontend.library.complex.forms", for_complex=True)
