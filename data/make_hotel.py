"""Write hotel.csv: synthetic bookings with the statistics that Rodrigues et al. (2025) report.

Their table is not public. This one has its 185,000 rows and, in each of its six columns, nearly
the same number of distinct values and the same entropy. No row describes anyone.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

ROWS = 185_000
HABITS = ["business", "family", "leisure", "luxury", "solo"]
PAYMENTS = ["card", "cash", "points", "transfer", "wallet"]


def _lists(rng: np.random.Generator, items: list[str], longest: int) -> list[str]:
    """Lists of uniform length, with each item uniform."""
    drawn = rng.choice(items, (ROWS, longest)).tolist()
    lengths = rng.integers(1, longest + 1, ROWS)
    return ["+".join(row[:length]) for row, length in zip(drawn, lengths, strict=True)]


def _cities(rng: np.random.Generator) -> NDArray[np.int64]:
    """A Zipf–Mandelbrot law, fitted to 17,610 distinct, 8.93 nats and a commonest of 1,444."""
    weights = (np.arange(1, 17_823) + 2.948) ** -0.7295
    return rng.choice(len(weights), ROWS, p=weights / weights.sum()) + 1


def hotel(seed: int = 2025) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "device": [f"Device {x}" for x in rng.integers(1, 17, ROWS)],
            "travel_habits": _lists(rng, HABITS, 3),
            "payment_methods": _lists(rng, PAYMENTS, 5),
            "city": [f"City {x}" for x in _cities(rng)],
            "last_four_digits": [f"{x:04}" for x in rng.integers(10_000, size=ROWS)],
            "zip_code": [f"{x:05}" for x in rng.integers(39_750, size=ROWS)],
        }
    )


if __name__ == "__main__":
    hotel().to_csv(Path(__file__).with_name("hotel.csv"), index=False)
