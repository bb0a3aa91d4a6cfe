"""Synthetic rows: made up from a model that is fitted to noisy counts."""
