"""What an attribute is: its type, cells, counts, hierarchy and profile."""
