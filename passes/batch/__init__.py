"""Batching: maps a function over an axis, for vmap, pmap and Jacobians. The result is ordinary IR.

mapping     the way in: picks one of the `schedules` by a `strategy`, and adds the devices
uniformity  which values differ between lanes; `regions` has where control flow diverges
lockstep    does uniform work once (`whole`), and the rest in `runs`: loops over the lanes
cross_lane  taps, collectives, launches and written rules
apart       for a debugger: lanes that share nothing but effects, and keep their variables
lanes       how a varying value is stored
"""
