"""From a source to counts, by two readers: `declared` for releases, and `profiling` for reports."""
