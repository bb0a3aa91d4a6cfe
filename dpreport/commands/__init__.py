"""A module for each command, which the Python API calls too, and the command line over them."""
