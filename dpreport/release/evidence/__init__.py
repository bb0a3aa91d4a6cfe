"""Attacks on the real samplers, to show that they leak no more than they promise."""

from dpreport.release.evidence.bounds import evidence

__all__ = ["evidence"]
