"""The page of each study. Their templates are in templates/studies/."""
