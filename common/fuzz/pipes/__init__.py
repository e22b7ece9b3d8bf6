"""Random programs whose partitions hand data to each other.

Each has a *serial* form, from the same seed. That keeps every step of a channel in a slot of its own, calls
the partitions one after another, and has no pipe, barrier or `wgmma`. Both must give the same results.
"""
