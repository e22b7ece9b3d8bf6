"""Block reads and DPAS for the offline target. Intel's own Triton has its own."""
