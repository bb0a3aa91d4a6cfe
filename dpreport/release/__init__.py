"""What really leaves, and its record: exports, stored releases, the ledger, and the evidence."""
