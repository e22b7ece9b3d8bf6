"""From what the language leaves in Triton's IR to ops of the `tle` dialect."""
