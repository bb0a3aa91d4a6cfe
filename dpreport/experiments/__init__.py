"""A module for each kind of experiment: counts in, typed results out."""
