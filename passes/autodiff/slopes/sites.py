"""The layout of the log that a guided function writes, which the remedy reads with no compiler."""

FUEL = 0  # iterations left to loops that do not count
LIVE = 1  # close decisions that the nudge has moved
INSIDE = 2  # those that it has moved, but not out of their band
SERIAL = 3  # inputs of inner derivatives so far
FIRST_SITE = 4

# A site's entry adds 1 for each decision that is changed in a band, and this for each at a tie.
# It is NaN if the nudged lane was NaN where it had to decide.
TIE_WEIGHT = 2.0**-32
