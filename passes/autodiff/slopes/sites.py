"""What the remedy must know with no compiler loaded: the layout of a log, and hosts' names."""

FUEL = 0  # iterations left to loops that do not count
LIVE = 1  # close decisions that the nudge has moved
INSIDE = 2  # those that it has moved, but not out of their band
SERIAL = 3  # inputs of inner derivatives so far
FIRST_SITE = 4

# A site's entry adds 1 for each decision that is changed in a band, and this for each at a tie.
# It is NaN if the nudged lane was NaN where it had to decide.
TIE_WEIGHT = 2.0**-32

TIES, BANDS, CUTOFFS = range(3)  # how far a guide reaches: each takes in those before it

MARK = "mark answers"  # the host that marks the log of Python's answers
REPLAY = "replay "  # in front of a host's name: the same answers again, with no effects
ONE_SIDE = "one side "  # in front of the function that it warns about


def is_nested(subject: str) -> bool:
    """Whether it takes a derivative that has a remedy of its own."""
    return "= inner_input " in subject
