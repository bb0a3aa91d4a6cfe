"""Write clinic-patients.csv and clinic-visits.csv: a made-up clinic in 2024 and 2025.

Most patients come once or twice, and a few come every week or two. No row describes anyone.
"""

from pathlib import Path

import numpy as np
import pandas as pd

PATIENTS = 20_000
DISTRICTS = {"Central": 0.3, "North": 0.22, "Riverside": 0.2, "South": 0.18, "Uplands": 0.1}
# Each department's share of visits, the letter of its diagnoses, and its usual minutes and cost.
DEPARTMENTS = pd.DataFrame(
    [
        ("General practice", 0.42, "G", 15, 60),
        ("Orthopaedics", 0.15, "M", 30, 180),
        ("Emergency", 0.14, "S", 95, 420),
        ("Cardiology", 0.11, "C", 40, 310),
        ("Dermatology", 0.09, "D", 20, 120),
        ("Psychiatry", 0.06, "P", 50, 160),
        ("Oncology", 0.03, "N", 120, 1_400),
    ],
    columns=["name", "share", "letter", "minutes", "cost"],
)
CODES = 400


def patients(rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "patient_id": [f"P{x:05}" for x in range(1, PATIENTS + 1)],
            "birth_year": 2023 - (95 * rng.beta(1.7, 1.9, PATIENTS)).astype(int),
            "sex": rng.choice(["Female", "Male"], PATIENTS, p=[0.53, 0.47]),
            "district": rng.choice(list(DISTRICTS), PATIENTS, p=list(DISTRICTS.values())),
        }
    )


def visits(rng: np.random.Generator, people: pd.DataFrame) -> pd.DataFrame:
    """Each patient comes at a log-normal rate that rises with age, and has a usual complaint."""
    age = 2024 - people["birth_year"].to_numpy()
    who = np.arange(PATIENTS).repeat(1 + rng.poisson(rng.lognormal(age / 80 - 0.1, 1)))
    rows, usual = len(who), rng.random(len(who)) < 0.6

    def habit(weights: np.ndarray) -> np.ndarray:
        own, fresh = (
            rng.choice(len(weights), x, p=weights / weights.sum()) for x in (PATIENTS, rows)
        )
        return np.where(usual, own[who], fresh)

    department = DEPARTMENTS.iloc[habit(DEPARTMENTS["share"].to_numpy())].reset_index(drop=True)
    # Codes follow Zipf's law, so most are rare.
    codes = habit(np.arange(1, CODES + 1) ** -1.3) + 1
    days = pd.date_range("2024-01-01", "2025-12-31")
    # Winters are busier, and weekends are quiet.
    season = 1 + 0.2 * np.cos(2 * np.pi * days.day_of_year.to_numpy() / 365)
    busy = season * np.where(days.day_of_week < 5, 1, 0.25)
    length = rng.lognormal(0, 0.45, rows)
    table = pd.DataFrame(
        {
            "patient_id": people["patient_id"].to_numpy()[who],
            "visit_date": days[rng.choice(len(days), rows, p=busy / busy.sum())],
            "department": department["name"],
            "diagnosis": department["letter"] + [f"{x:03}" for x in codes],
            "cost": (department["cost"] * length * rng.lognormal(0, 0.4, rows)).round(2),
            "minutes": np.ceil(department["minutes"] * length).astype(int),
        }
    )
    return table.sort_values(["visit_date", "patient_id"], ignore_index=True)


def clinic(seed: int = 2024) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(seed)
    people = patients(rng)
    return {"patients": people, "visits": visits(rng, people)}


if __name__ == "__main__":
    for name, table in clinic().items():
        table.to_csv(Path(__file__).with_name(f"clinic-{name}.csv"), index=False)
