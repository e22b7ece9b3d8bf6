"""Finds the loads of 2-D blocks in Triton's IR, and decides which of them may be block reads."""
