"""A file for each mechanism: the law of its noise and its guarantee, side by side."""
