"""The `values` experiment: noise on each record's number or date (Alkaabi 2024)."""
