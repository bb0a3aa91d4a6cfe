"""Reading for an audit: a shared table and a holdout, each matched to the original."""
