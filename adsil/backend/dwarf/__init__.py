"""DWARF: functions, lines and variables, for debuggers. `describing` is the way in.

At -O0 and -Og each variable has a stack slot and each stop an instruction (`slots`). Optimised code
keeps its lines, scopes and names, but no variable has a location there (`optimised`).
"""
