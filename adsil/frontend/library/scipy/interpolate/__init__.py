"""`scipy.interpolate`. All of it is compiled, the building of a spline too."""
