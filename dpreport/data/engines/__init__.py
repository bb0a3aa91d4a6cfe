"""The engines that open a table and run SQL on it. Nothing else touches the data."""
