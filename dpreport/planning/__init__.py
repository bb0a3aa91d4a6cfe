"""From counts to one plan: run the studies, gather proposals, choose among them and judge."""
