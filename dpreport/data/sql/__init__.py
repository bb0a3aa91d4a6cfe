"""The SQL that every engine runs, so that a table is counted where it lives."""
