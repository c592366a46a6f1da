"""The loop passes of -O2, one to a file.

They rewrite the loop tree (`tree/`), with its analyses (`analysis/`) and shared steps (`utils/`).
"""
