"""The `clustering` experiment: publish each record as its cluster's centre (Wang et al. 2024)."""
