"""What a column's cells show of its type and format. It shapes no release."""
