"""Instrumentation: code that records in a `table` what a program did, for explain and collect."""
