"""The selector of sparse attention."""
