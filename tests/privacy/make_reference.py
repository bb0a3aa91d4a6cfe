"""Store the exact ε of seeded mixes of noise, as Google's dp-accounting finds it.

It pins an old `attrs`, so run this in an environment of its own:

    python -m venv .venv-accounting && .venv-accounting/bin/pip install dp-accounting
    .venv-accounting/bin/python tests/privacy/make_reference.py

Each part is a mechanism, its scale and how often it runs. Under "values" a person moves each
query by 2, and under "presence" by 1. The privacy loss distribution is rounded both ways, so the
true ε lies from `low` to `high`.
"""

import json
import math
import random
from functools import reduce
from pathlib import Path

from dp_accounting.pld import privacy_loss_distribution as pld

MIXES = 300


def distribution(kind, scale, step, **rounding):
    if kind == "gaussian":
        return pld.from_gaussian_mechanism(scale, step, **rounding)
    if kind == "discrete-gaussian":
        return pld.from_discrete_gaussian_mechanism(scale, step, **rounding)
    if kind == "laplace":
        return pld.from_laplace_mechanism(scale, step, **rounding)
    return pld.from_discrete_laplace_mechanism(1 / scale, step, **rounding)


def exact(mix, *, pessimistic):
    step = 2 if mix["protects"] == "values" else 1
    rounding = {
        "pessimistic_estimate": pessimistic,
        "use_connect_dots": pessimistic,
        "value_discretization_interval": 2e-4,
    }
    parts = [distribution(x, y, step, **rounding).self_compose(n) for x, y, n in mix["parts"]]
    return reduce(lambda a, b: a.compose(b), parts).get_epsilon_for_delta(mix["delta"])


def draw(rng, number):
    gaussian = number % 2 == 0
    kinds = ["gaussian", "discrete-gaussian"] + ([] if gaussian else ["laplace", "geometric"])
    runs = [rng.randint(1, 8) for _ in range(rng.randint(1, 4))]
    protects = rng.choice(["presence", "values"])
    typical = math.sqrt(sum(runs)) * 0.7 * 12 ** rng.random() * (2 if protects == "values" else 1)
    return {
        "protects": protects,
        "delta": 1e-6 if gaussian else rng.choice([1e-5, 1e-6, 1e-8]),
        "parts": [[rng.choice(kinds), round(typical * rng.uniform(0.8, 1.5), 3), n] for n in runs],
    }


def main():
    rng, lines = random.Random(0), []
    for number in range(MIXES):
        mix = draw(rng, number)
        mix["low"], mix["high"] = (round(exact(mix, pessimistic=x), 6) for x in (False, True))
        lines.append(json.dumps(mix) + "\n")
    Path(__file__).with_name("dp-accounting.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
