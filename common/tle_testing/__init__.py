"""What the tests of every package share: the `--tle-target` option and its fixtures."""
