"""The evaluator's foundations: its values, the program's state, and the IR being built."""
