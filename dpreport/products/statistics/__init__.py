"""Statistics: the steward's own tables of figures, with margins of error."""
