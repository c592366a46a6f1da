"""Maps a function over an axis, for vmap, pmap and Jacobians. The result is ordinary IR.

entry       chooses between a plain loop over the lanes and lockstep, and adds the devices
variance    finds what differs between lanes, and `regions` where their paths part
lockstep    does uniform work once, and gathers the rest into `runs`: loops over the lanes
coupling    the instructions at which lanes meet: taps, collectives, launches and rules
lanes       how a value that differs between lanes is held
"""
