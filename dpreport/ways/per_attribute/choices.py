"""Where each attribute's ε comes from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dpreport.accounting import Cost
from dpreport.config import column_key
from dpreport.config.writing import attribute_table
from dpreport.errors import InputError, suggest
from dpreport.limits import EPSILON_RANGE
from dpreport.mechanisms.plan import Origin
from dpreport.model import Share
from dpreport.ways.request import Public, Request, check_epsilon


@dataclass(frozen=True)
class Choice:
    """An attribute's guaranteed ε, and the mechanism that it was worked out for, if any."""

    epsilon: float
    origin: Origin = "declared"
    mechanism: str | None = None


def choices(
    request: Request,
    share: Share,
    names: Sequence[str],
    price: Callable[[Mapping[str, Choice]], Cost],
) -> dict[str, Choice]:
    """The attribute's own ε, or else the one given for all, or else the snapshot's."""
    if request.options.get("split") and (request.epsilon or request.total_epsilon):
        raise InputError("Give an ε or --split, not both.")
    declared = ((x, request.config.attribute(x).epsilon.get(share)) for x in names)
    own = {x: Choice(epsilon) for x, epsilon in declared if epsilon} | _typed(request, names)

    def chosen(each: float | None) -> dict[str, Choice]:
        return {
            x: own.get(x) or (Choice(each) if each else _from_snapshot(request, share, x))
            for x in names
        }

    each = request.epsilon
    if total := request.total_epsilon:
        each = request.config.policy.terms.most(lambda x: price(chosen(x)), total, request.spent)
        if each < EPSILON_RANGE[0]:
            raise InputError(
                f"--total-epsilon {total:g} leaves nothing to split: the attributes' own ε use it "
                "up, or the mechanism promises nothing under this policy. Nothing was spent."
            )
    return chosen(each)


def _typed(request: Request, names: Sequence[str]) -> dict[str, Choice]:
    """From `--each NAME=EPSILON`, which may end in `:MECHANISM`."""
    known, found = {column_key(x): x for x in names}, {}
    for given in request.options.get("each", ()):
        name, _, rest = str(given).rpartition("=")
        figure, _, mechanism = rest.partition(":")
        try:
            epsilon = float(figure)
        except ValueError:
            raise InputError(f'--each is written NAME=0.5, not "{given}".') from None
        check_epsilon("--each", epsilon)
        if column_key(name) not in known:
            raise InputError(f'--each: "{name}" is not in this export. {suggest(name, names)}')
        found[known[column_key(name)]] = Choice(epsilon, mechanism=mechanism or None)
    return found


def _from_snapshot(request: Request, share: Share, name: str) -> Choice:
    remedy = (
        "Give --epsilon, or declare it. A figure copied from the internal site was tuned on "
        "private data, which the guarantee does not cover.\n\n"
        + attribute_table(name, f"epsilon = {{ {share} = NUMBER }}")
    )
    if request.public is None:
        raise InputError(
            f'{name} has no ε, and release "{request.release}" has no public snapshot to take '
            f"one from (`dpreport build --audience public` makes it). {remedy}"
        )
    split = bool(request.options.get("split"))
    if choice := _advised(request.public, share, split=split).get(column_key(name)):
        return choice
    advice = "split" if split else "recommendations"
    raise InputError(
        f'{name} has no ε for {share} in the public {advice} of release "{request.release}". '
        f"Leave it out with {share} = false, or choose one. {remedy}"
    )


def _advised(report: Public, share: Share, *, split: bool) -> Mapping[str, Choice]:
    if split:
        return {
            column_key(x.attribute): Choice(x.epsilon, "split", x.mechanism)
            for x in (report.budget.allocations if report.budget else ())
            if (x.share, x.split) == (share, "best")
        }
    return {
        column_key(x.attribute): Choice(x.guaranteed_epsilon, "snapshot", x.mechanism)
        for x in report.recommendations
        if x.share == share and x.guaranteed_epsilon is not None
    }
