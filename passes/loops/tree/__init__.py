"""The loop tree: counted loops and two-way branches as nested instructions."""
