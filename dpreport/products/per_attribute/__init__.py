"""What counts and records share: an ε for each attribute, its advice and its split."""
