"""Partitions: functions while Triton chooses layouts, and then the regions of its own op."""
