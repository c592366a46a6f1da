"""What the remedy must know with no compiler loaded: the layout of a log, and hosts' names."""

FUEL = 0  # iterations left to loops that do not count
LIVE = 1  # close decisions that the nudge has moved
INSIDE = 2  # those that it has moved, but not out of their band
SERIAL = 3  # inputs of inner derivatives so far
FIRST_SITE = 4

# A site's entry adds 1 for each decision that is changed in a band, and this for each at a tie.
# It is NaN if the nudged lane was NaN where it had to decide.
TIE_WEIGHT = 2.0**-32

# How far a guide reaches: each takes in those before it. `CUTOFFS` has only their centres.
TIES, BANDS, CUTOFFS, WHOLE_CUTOFFS = range(4)

SPARE_FUEL = 2000.0  # for a path that the function as written does not take
SMALL = 1e-3  # a 0 among numbers that are all smaller is nudged in proportion to them

MARK = "mark answers"  # the host that marks the log of Python's answers
PACK = "pack arrays"  # the one that lays arrays out anew, overlapping as they did
REPLAY = "replay "  # in front of a host's name: the same answers again, with no effects
OBSERVED = REPLAY + "or ask "  # for one that has none, and so may be asked something new
ONE_SIDE = "one side "  # in front of the function that it warns about


def bit_of(site: int) -> int:
    """For holding a site. Those that share a bit are held together."""
    return 1 << site % 63


def rounding_of(epsilon: float) -> float:
    """The relative change in a value that is no jump."""
    return min(1e4 * epsilon, 1e-5)


def is_nested(subject: str) -> bool:
    """Whether it takes a derivative that has a remedy of its own."""
    return "= inner_input " in subject
