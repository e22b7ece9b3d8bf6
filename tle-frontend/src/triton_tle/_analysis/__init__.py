"""What can be learned about a kernel without changing it."""
