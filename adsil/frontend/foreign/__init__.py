"""Calls of code that is not inlined: routines with derivative rules, and calls into Python."""
