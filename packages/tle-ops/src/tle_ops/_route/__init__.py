"""Chooses the experts for each token."""
