"""Why a gradient is NaN or infinite.

`adsil.passes.instrument.blame` makes a gradient that logs its events. `fault` picks from that log
the one to blame, and `causes` says what it means and what to do about it.
"""
