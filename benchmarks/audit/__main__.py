"""`python -m benchmarks.audit [flags] [synthetic] [peer] [scale]` runs those, or all."""

import sys
from importlib import import_module

for part in sys.argv[1:] or ("flags", "synthetic", "peer", "scale"):
    import_module(f"benchmarks.audit.{part}").main()
