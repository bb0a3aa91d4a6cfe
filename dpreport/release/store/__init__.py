"""The `releases/` folder beside a config: reports that are written once, and the ledger."""
