"""Counts: a noisy histogram of each attribute, exported or behind a public site."""
