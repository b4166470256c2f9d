"""Fits a curve to noisy points, for the tutorial in docs/tutorial.md."""
