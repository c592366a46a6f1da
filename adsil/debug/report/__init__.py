"""One HTML page about one gradient, with no script and nothing to fetch.

`contents` reads the table of `adsil.passes.instrument.collect.profile`, `plot` draws a loop, and
`page` lays it all out, as a file or as a notebook's output.
"""
