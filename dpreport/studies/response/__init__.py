"""The `response` experiment: randomized response on every column (Dobrota 2021)."""
