"""The best k of a row in global memory, which is read about once.

A sample of the row gives a *threshold* that probably a few more than k elements pass. The row is then sifted
tile by tile, and the *candidates* that pass are listed in shared memory, in the order of their indices. Only
those are narrowed down to k. No result depends on the guess: a list that fills up is cut to its best k, which
raises the threshold, and one that stays short starts the row again with a lower threshold.
"""
