"""Outer-loop vectorisation: independent iterations run their inner loops side by side, as lanes.

nests        which nests allow it, and gain by it
corners      the index checks that can be made once, beforehand
totals       the sums that all iterations add to, in a fixed order
predication  one lane's control flow as straight code under masks
rewrite      the pass
"""
