"""`python -m benchmarks.audit [PART]...` runs those parts, or all."""

import sys
from importlib import import_module

for part in sys.argv[1:] or ("flags", "rates", "synthetic", "overfit", "peer", "scale"):
    import_module(f"benchmarks.audit.{part}").main()
