"""Spatial pyramids: the tables of docs/results-pyramids.md."""
