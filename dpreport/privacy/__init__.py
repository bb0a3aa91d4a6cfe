"""Differential privacy itself: losses, their accounting, noise and mechanisms."""
