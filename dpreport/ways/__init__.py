"""The ways to share a table. Nothing outside a way's own folder needs its name."""

from dpreport.config import Config
from dpreport.errors import InputError, suggest
from dpreport.model import Share
from dpreport.ways.base import Way
from dpreport.ways.counts import Counts
from dpreport.ways.records import Records
from dpreport.ways.statistics import Statistics
from dpreport.ways.synthetic import Synthetic

# In the order shown.
WAYS: dict[Share, Way] = {
    x.name: x
    for x in (
        Statistics(),
        Synthetic(),
        Counts(),
        Records(),
    )
}


def way(share: Share, key: str = "--share") -> Way:
    if share not in WAYS:
        raise InputError(f'{key}: "{share}" is no way to share. {suggest(str(share), WAYS)}')
    return WAYS[share]


def planned(config: Config) -> list[Way]:
    """What will really be shared. The others are still compared, and are not charged."""
    policy = config.policy
    if policy.plan is None:
        return [x for x in WAYS.values() if x.by_default(config) and x.can_protect(policy.protects)]
    chosen = [way(x, "policy.plan") for x in policy.plan]
    for name in (x.name for x in chosen if not x.can_protect(policy.protects)):
        raise InputError(
            f'policy.plan: {name} cannot hide who took part, and policy.protects is "presence". '
            'Take it out of the plan, or set protects = "values".'
        )
    return chosen
