"""Makes `triton.experimental.tle` importable.

Triton imports this package as a `triton.backends` entry point. It insists on a compiler and a driver
from each, so the modules beside this one offer a compiler for offline targets, and a driver that is idle.
Where Triton skips the entry point, `_triton_tle_hook` imports `register` in its stead.
"""

import os

import triton.experimental

# A Triton that ships its own TLE keeps it, unless the user asks for ours.
_PLACE = 0 if os.environ.get("TLE_OVERRIDE") == "1" else len(triton.experimental.__path__)
triton.experimental.__path__ = list(triton.experimental.__path__)
triton.experimental.__path__.insert(_PLACE, os.path.join(os.path.dirname(__file__), "experimental"))
