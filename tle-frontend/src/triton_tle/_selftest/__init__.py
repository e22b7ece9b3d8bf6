"""`tle selftest`: `runner` hands the `checks` one by one to a `worker` process, which alone loads Triton."""
