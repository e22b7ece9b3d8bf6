"""Makes `triton.experimental.tle` importable.

Triton imports this package as a `triton.backends` entry point. It insists on a compiler and a driver
from each, so the modules beside this one offer a compiler for offline targets, and a driver that is idle.
"""

import os

import triton.experimental

# Appended, so that a Triton that ships its own TLE keeps it.
triton.experimental.__path__.append(os.path.join(os.path.dirname(__file__), "experimental"))
