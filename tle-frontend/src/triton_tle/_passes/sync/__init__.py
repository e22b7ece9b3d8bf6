"""Barriers: those that order the kernel's accesses, and those that make its calls safe."""
