"""The slope of the function, where it is not that of the path taken. See docs/slopes.md.

In every derivative that a user asks for:

dependence   which values move with the inputs, and which decisions bear on the result
decisions    the comparisons and kinks, and when each is close: tied, or within a tolerance
cutoffs      wider thresholds, which are close only at their centres
rectifiers   choices between a number and its bound, as kinks
sizes        comparisons of any formula of one size, which can be tried on another
tolerances   bands in disguise: on a logarithm, on a rounded number, or among the inputs
roundings    quantisation to a very fine step, which keeps the slope
shifts       quotients just beside a 0/0, by an epsilon or by rounding, as shortcuts
convergence  the tests that end a loop at a tolerance
modes        the iterations that may converge before their derivative does
meter        checks that the derivative of one has converged too
diagonals    the differences that are 0 wherever two indices are equal
landings     the last steps that are cut to fit, and so end just on a bound
pinned       which numbers no nudge would move, so that their ties need nothing
searches     finds the loops that narrow by comparisons
brackets     gives a bisection's bracket the derivative of its root
narrowing    notices searches of any other form as they run
switches     the decisions whose arms do not meet
scans        events and grid searches with a fine fixed step
alarm        counts the close decisions as the function runs
watch        all of the above, in order
lanes        joins the lanes of a mapped axis that the function uses
lists        takes along the lists that it uses through a closure
guards       calls the remedy if the alarm rings

Only in the remedy, which `adsil.api.slopes` compiles when it is first called:

subject      the function by itself, with no effects
guide        runs it at a point and at a nudged one, which takes the close decisions
ties         the remedy in compiled code, where only ties are met
judges       the guide's rule for one decision, and its log
notebook     keeps the guide's log out of the way of the loop passes
"""
