"""The remedy for a call whose path may hide the function's slope. See docs/slopes.md.

host         what compiled code calls when its alarm rings
answers      what Python answered, for a run with no effects
notes        tells the tools where this happened
guided       compiles the guided function, or finds it on disk
ties         the common case, which is compiled whole
overlaps     runs it on arguments that share memory, and are written
probe        runs the guided function at and around one point, on flat vectors
scales       chooses how far to nudge a tiny number, or a 0 among such
sides        the slope just beside the point, past ties, shortcuts and early stops
limits       its limit from both sides, where the other arm is 0/0
jumps        finds the slopes by some inputs, where there is a jump by others
differences  the last resort and the check of a doubtful search: differences of values
stairs       checks an event that was found to a fine step
"""
