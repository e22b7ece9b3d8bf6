"""Gives dots and copies to the units that run beside the threads, where that changes no result."""
