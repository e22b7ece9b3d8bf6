"""A kernel as xDSL objects: the `tle` dialect, among Triton's own ops. Importing this file loads no xDSL."""
