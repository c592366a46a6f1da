"""Debug information in the IR: how a derivative gets its variable's name, and keeps it true.

A *binding* (`debug_value`) says which value a variable holds. A *stop* is where a debugger halts
for a line. A *buffer* is one variable's derivative in one block as written.

Analyses:
    bindings            Reaching definitions for variables: what each holds at each point.
    iterations          The source loops that enclose each instruction.

Before differentiation, from the program as written (`markers` inserts and removes them all):
    stops               Places the stops.
    ownership           Says which of two variables that share a value has its derivative.
    names               Chooses `d_x` and `derivative of 'x' (scope 3:5)`.
    dead_variables      Liveness of float variables: a dead one's derivative is 0, even at -O2.
    value_names         Names SSA values after variables, for whoever reads the IR.

During differentiation:
    pullback_variables  Binds each variable and its adjoint at each stop.
    tangent_variables   Binds each variable's tangent.

In and after optimisation:
    updating            What a pass calls when it changes a value that a variable holds.
    lists               Hides lists, where a transform cannot keep them true.
    pruning             Deletes redundant bindings (`prune-debug`).
    strip               Deletes all debug information (`strip-debug`, `-g0`).
    check               Tests that a pass preserved it (`--check-debug-info`).

`adsil.backend.dwarf` turns the result into DWARF.
"""
