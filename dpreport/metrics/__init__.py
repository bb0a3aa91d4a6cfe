"""Error and privacy metrics, as pure functions of arrays."""
