"""Tables in, grouped counts out. Nothing else in the package touches the data."""
