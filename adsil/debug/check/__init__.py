"""Compares a gradient with finite differences.

`differences` judges one slope, `survey` chooses which slopes to judge, and `functions` applies
both to a function of trees.
"""
