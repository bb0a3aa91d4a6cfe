"""The experiments of the five papers: counts in, typed results out."""
