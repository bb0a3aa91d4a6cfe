"""Everything that leaves with a guarantee, and the record of it: noise, snapshot, store, ledger."""
