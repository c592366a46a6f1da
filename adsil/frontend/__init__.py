"""The Python front end: a partial evaluator from a function's AST to IR.

`staging.stage` is the way in, and docs/architecture.md explains the rest. Each of these imports
only those before it: `core`, `python`, `arrays`, `evaluator`, `staging`, `foreign`, `library`.
"""

from adsil.frontend.core.registry import provide

# The commonest come first, since each is imported only while a function has not been found.
_BUILT_IN = """iterators numbers reflection list_methods mapping_methods printing operator_
    functools_ itertools_ collections_ caches set_methods sorted_lists"""

for _family in _BUILT_IN.split():
    provide("builtins", f"adsil.frontend.python.builtins.{_family}")
for _family in ("logging", "random", "statistics"):
    provide(_family, f"adsil.frontend.python.builtins.{_family}_")
provide("adsil", "adsil.frontend.library.math.elementary")
provide("adsil", "adsil.frontend.arrays")
provide("adsil", "adsil.frontend.library.complex.forms", for_complex=True)
