"""The pages of each thing that can be shared. Their templates are in templates/products/."""
