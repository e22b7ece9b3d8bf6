"""Top-k. `docs/operators.md` explains the method."""
