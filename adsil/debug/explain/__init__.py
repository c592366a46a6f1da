"""Why a gradient is NaN, infinite, zero or huge.

The gradient that real calls run says which it is, and has the function's effects. Instrumented code
then runs from the same state, without them. `search` runs `adsil.passes.instrument.blame` until it
shows a fault, `fault` picks from its log the event to blame, and `causes` says what that means.
`zeros` and `explosions` are about finite gradients, and `diagnosis` joins the three for a command.
"""
