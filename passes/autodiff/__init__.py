"""Reverse and forward mode. docs/architecture.md says how the modules fit together."""
