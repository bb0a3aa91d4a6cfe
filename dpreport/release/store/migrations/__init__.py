"""The steps that bring a stored release up to date as it is read, from plain JSON to plain JSON.

What an old record means beside today's config is no such step: see `defaults` and `identity`.
"""

from dpreport.release.store.migrations import format_1
from dpreport.release.store.migrations.format_1 import Fields


def _without_retired_fields(stored: Fields) -> Fields:
    """Take out the fields that another now holds. A release that lacks them is left as it is."""
    report = stored["report"]
    # The judgement has these totals.
    for key in ("recommended", "spent"):
        (report.get("budget") or {}).pop(key, None)
    for policy in (report["policy"], report["settings"]["policy"]):
        if rows := policy.pop("rows_before_person", None):
            policy["units_before"] = policy.get("units_before", {}) | {"row": rows}
    return stored


# Each step is for the releases of its format or an earlier one.
RELEASE = {1: format_1.upgrade, 3: _without_retired_fields}
