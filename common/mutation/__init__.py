"""Removes TLE's barriers one at a time, to see whether the sanitiser misses each and the kernel needs it."""
