"""Facts about a function or a module. Each is a snapshot: compute it again after a change."""
