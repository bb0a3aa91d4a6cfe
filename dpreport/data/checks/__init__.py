"""The checks before a spend. They see the true rows, and can only refuse."""
