"""Statistics on tables with many rows a person, with no bound and no label written."""
