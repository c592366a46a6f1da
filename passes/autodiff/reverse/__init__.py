"""Reverse mode: a forward function that fills a tape, and a pullback that reads it."""
