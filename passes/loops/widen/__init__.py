"""Outer-loop vectorisation in registers: chooses the loops whose iterations become lanes.

The back end makes the vectors. The IR only gets a mark, and means what it did.

legality  whether iterations may run side by side
private   the memory that each iteration has to itself
costs     whether that beats vectorising the loops inside
marking   the pass
"""
