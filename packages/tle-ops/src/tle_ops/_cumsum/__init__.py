"""Prefix sums."""
