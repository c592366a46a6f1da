"""Checkpointing: long loops are recomputed in segments, so that the tape stays small."""
