"""Runs the IR: by interpreting it, or as machine code made by LLVM."""
