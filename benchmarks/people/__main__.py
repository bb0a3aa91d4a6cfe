"""`python -m benchmarks.people [PART …]`, for any of the parts below."""

import sys

from benchmarks.people import accuracy, coverage, scale

PARTS = {
    "accuracy": accuracy.against_tuned,
    "peers": accuracy.against_peers,
    "groups": accuracy.diagnoses,
    "coverage": coverage.whole_tables,
    "surveys": coverage.surveys,
    "speed": scale.three_tables,
    "labels": scale.many_labels,
}

for name in sys.argv[1:] or PARTS:
    PARTS[name]()
