"""Rewrites that no vendor needs to know about. `triton_tle._pipeline` has their order."""
