"""What a code book declares of each column. No row is read for any of it."""
