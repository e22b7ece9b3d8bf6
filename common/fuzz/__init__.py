"""Random TLE programs, whose lowered code must agree with the interpreter bit for bit."""
