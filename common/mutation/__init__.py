"""Removes TLE's barriers, waits, arrivals and fences one at a time, to see whether the sanitiser notices."""
