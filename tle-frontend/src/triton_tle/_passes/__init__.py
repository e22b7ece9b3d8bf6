"""Rewrites that no vendor needs to know about. `triton_tle._compile.pipeline` has their order."""
