"""Removes TLE's barriers one at a time, to see whether the sanitiser flags the kernel without each."""
