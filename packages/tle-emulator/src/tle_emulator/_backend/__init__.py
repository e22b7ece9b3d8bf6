"""The `triton.backends` entry point, through which `TLE_EMULATE` takes effect."""
