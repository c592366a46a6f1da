"""Rewrites of the loop tree that several passes share."""
