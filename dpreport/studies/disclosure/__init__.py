"""The `disclosure` experiment: what columns give away together (Abdelhameed et al. 2024)."""
