"""Random programs for clusters and cooperative grids, whose results must equal those of a model in NumPy.

Barriers divide a program into *phases*. In each phase, each buffer has a *rule* that says who may access
which program's copy of it, and how. No rule allows a race.
"""
