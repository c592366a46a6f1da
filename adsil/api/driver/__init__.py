"""The compile-and-retry driver, for Python and .sil alike. It knows nothing of either's source.

`dispatch` finds code for a call and retries with the variant that the code asks for, and `codegen`
turns optimised IR into that code. `adsil.runtime.variants` says how to add a variant.
"""
