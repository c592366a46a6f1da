"""Instrumentation: code that records what a program did, for explain, collect and taps."""
