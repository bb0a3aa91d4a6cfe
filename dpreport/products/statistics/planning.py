"""From an export's request to a plan, by the config and what is already public."""

from collections.abc import Sequence
from contextlib import suppress

from dpreport import limits
from dpreport.config import Config, column_key
from dpreport.errors import InputError, suggest
from dpreport.model import round_up
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.products.base import Request, check_epsilon
from dpreport.products.plan import Origin
from dpreport.products.statistics.groups import OpenGroups
from dpreport.products.statistics.plan import (
    StatisticsPlan,
    error_ratio,
    mechanisms,
    nominal_budget,
)
from dpreport.products.statistics.split import Split
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.declared import Declared, declared_attributes, require_sections
from dpreport.schema.domain import Domain


def plan(request: Request) -> StatisticsPlan:
    if not request.config.statistics:
        raise InputError(
            "The config declares no statistic. Add one, such as:\n\n"
            '[statistics.people]\nby = ["COLUMN"]\nmargin = 15'
        )
    _check_columns(request)
    groups = OpenGroups(request.config, _released(request))
    statistics = groups.statistics()
    require_sections(request.config)
    attributes = _attributes(request, statistics)
    whole = bool(request.options.get("whole", True))
    splits = [
        Split.guessed(statistics, x) for x in _mechanisms(request, groups.columns(statistics))
    ]
    costs = [request.budget(x.mechanism.loss) for x in splits]
    origin: Origin = "declared"
    if not (typed := costs[0] is not None):
        epsilon, origin = _untyped(request, splits)
        costs = [x.mechanism.loss(epsilon) for x in splits]
    plans = [
        StatisticsPlan(split, cost, groups, attributes, origin, whole)
        for split, cost in zip(splits, costs, strict=True)
        if cost
    ]
    best = min(plans, key=lambda x: error_ratio(x.split, x.budget.amount))
    for name in promised(request.config, statistics):
        request.check_ceiling(name, best.loss.epsilon or 0, typed=typed)
    return best


def promised(config: Config, statistics: Sequence[Statistic]) -> list[str]:
    """The columns whose ceilings hold. Where there is none, the policy's still does."""
    columns = [*(x for y in statistics for x in y.columns), *(config.data.where or ())]
    return list(dict.fromkeys(columns)) or ["The number of rows"]


def _check_columns(request: Request) -> None:
    config = request.config
    written = set(map(column_key, config.attributes))
    for name, settings in config.statistics.items():
        for key, column in (x for x in settings.columns if column_key(x[1]) not in written):
            if column_key(column) not in map(column_key, header := list(request.header())):
                raise InputError(
                    f'{config.at("statistics", name, key)}: the table has no column "{column}". '
                    + suggest(column, header)
                )


def _released(request: Request) -> dict[str, Domain]:
    """The open domains that the release's public snapshot has paid for already."""
    found: dict[str, Domain] = {}
    for name in request.config.attributes if request.public and request.public.snapshot else ():
        with suppress(InputError):
            found |= {column_key(x.name): x.domain for x in request.attributes(name.__eq__)}
    return found


def _attributes(request: Request, statistics: Sequence[Statistic]) -> list[Declared]:
    """The statistics' columns, less any that only a statistic's own settings describe."""
    found = []
    for name in dict.fromkeys(x for statistic in statistics for x in statistic.columns):
        with suppress(InputError):
            found += declared_attributes(request.config, "an export", name.__eq__)
    return found


def _mechanisms(request: Request, undeclared: Sequence[str]) -> list[NoiseMechanism]:
    allowed, name = mechanisms(request.config, undeclared), request.options.get("mechanism")
    if chosen := [x for x in allowed if name in (None, x.name)]:
        return chosen
    if name == "gaussian":
        raise InputError("Gaussian noise for statistics needs policy.delta, such as delta = 1e-6.")
    raise InputError(f'--mechanism for statistics is geometric or gaussian, not "{name}".')


def _untyped(request: Request, splits: Sequence[Split]) -> tuple[float, Origin]:
    """The least ε for targets that the config settles, or else what the public site advises."""
    first = splits[0]
    unsettled = [
        x.key
        for x in first.statistics
        if first.mechanism.selection or not (x.bounded_in_config and x.settled(first.mechanism))
    ]
    if not unsettled:
        least = min(x.mechanism.epsilon(nominal_budget(x)) for x in splits)
        check_epsilon("The ε that these margins need", epsilon := stated(least))
        return epsilon, "declared"
    for proposal in request.public.proposals if request.public else ():
        if proposal.share == "statistics" and proposal.cost and proposal.cost.epsilon:
            return proposal.cost.epsilon, "snapshot"
    raise InputError(
        f"The ε that {', '.join(unsettled[:5])} would need depends on the data, which an export "
        "may not consult for free. Give --epsilon, or build this release with --audience public."
    )


def stated(epsilon: float) -> float:
    """An ε rounded up to a figure that can be typed."""
    return float(round_up(max(epsilon, limits.EPSILON_RANGE[0]), 3))
