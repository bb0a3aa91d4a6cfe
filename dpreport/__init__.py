"""Choose and defend a differential-privacy ε for every attribute of a table."""
