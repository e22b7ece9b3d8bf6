"""Lowers `tle` ops to what each thread does, in the instructions that the vendor chooses."""

import importlib
import pkgutil

# Each file registers the lowerings in it.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
