"""What compiled code needs while it runs: argument trees, native calls and the cache."""
