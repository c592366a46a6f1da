"""The Python side of taps: `delivery` calls the user's function, which may print or keep a log."""
