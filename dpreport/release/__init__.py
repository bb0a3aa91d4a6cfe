"""What really leaves: secure noise, the snapshot, the files of an export, and their record."""
