"""Synthetic tables beside mbi's MST and AIM."""
