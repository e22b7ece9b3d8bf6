"""Where things lie in shared memory."""
