"""Clusters and cooperative grids."""
