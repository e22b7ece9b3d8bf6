"""TLE's ops in NumPy, for `TRITON_INTERPRET=1`. They are the reference for what each op means."""
