"""Records: each real row, with its values perturbed."""
