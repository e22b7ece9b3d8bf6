"""What the tests of every package share: the `--tle-target` option, its fixtures, and helpers."""
