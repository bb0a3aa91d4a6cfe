"""The audit of a table that someone else made: matching it to the original, and attacking it."""
