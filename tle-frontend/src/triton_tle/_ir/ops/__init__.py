"""The declaration of every op: a file for each of Triton's dialects, and one for each group of ours."""

import importlib
import pkgutil

# The reader must know them all, whichever one was asked for.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
