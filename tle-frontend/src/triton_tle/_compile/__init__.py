"""One kernel's way through Triton's stages and TLE's passes. Importing the driver loads no xDSL."""
