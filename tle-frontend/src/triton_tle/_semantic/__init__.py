"""Checks each builtin's arguments and builds it from Triton's operations and TLE's ops."""
