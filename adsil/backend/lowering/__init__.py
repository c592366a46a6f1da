"""IR to LLVM text. docs/backend.md describes the code that comes out."""
