"""The reader for releases. The config alone shapes it, and each cell is parsed by itself."""
