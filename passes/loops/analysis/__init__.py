"""Analyses of the loop tree."""
