"""Lowers `tle` ops to what each thread does, in the instructions that the vendor chooses."""
