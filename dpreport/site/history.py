"""Every release, what changed in it, and the ledger with its running total."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from dpreport.config import Config
from dpreport.config.fields import Period
from dpreport.config.periods import CalendarPeriod, by_span, dating, overall, worst_span
from dpreport.model import Audience
from dpreport.privacy.accountant import Accountant, Total
from dpreport.privacy.spend import Spend, name_key, spendable, total_of
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.proposal import Recommendation
from dpreport.products.statistics.result import StatisticResult, StatisticsProposal
from dpreport.results import Report
from dpreport.results.verdict import Option
from dpreport.site.glossary import VERDICTS
from dpreport.site.products import synthetic
from dpreport.site.products.statistics.published import current, for_readers
from dpreport.site.standing import Standing
from dpreport.site.view import Page, View
from dpreport.wording import epsilon, number


@dataclass(frozen=True)
class Change:
    subject: str
    before: str
    after: str


def changes(old: Report, new: Report) -> list[Change]:
    """What changed between two releases, the weightiest first."""
    pairs = [
        *zip(_overall(old), _overall(old).values(), _overall(new).values(), strict=True),
        *_products(old, new),
        *_settings("Policy", old.policy.model_dump(), new.policy.model_dump()),
        *_attributes(old, new),
        *_statistics(old, new),
        *_settings("Synthetic rows", synthetic.figures(old), synthetic.figures(new)),
    ]
    declared = [report.settings.get("attributes", {}) for report in (old, new)]
    for name in (name for name in declared[1] if name in declared[0]):
        pairs += _settings(name, declared[0][name], declared[1][name])
    # Last, since noise alone moves these a little in every release.
    pairs += _recommendations(old, new)
    return [Change(*pair) for pair in pairs if pair[1] != pair[2]]


def _overall(report: Report) -> dict[str, str]:
    return {
        "Verdict": Standing(report).verdict.label,
        "Total ε recommended": epsilon(report.judgement.proposed.epsilon),
        "Rows (noisy)" if report.snapshot else "Rows": number(report.profile.rows),
        "Population": report.population or "not named",
        "Unit of privacy": "A person, with all of their rows" if report.person else "A row",
    }


def _products(old: Report, new: Report) -> Iterator[tuple[str, str, str]]:
    def cost(option: Option) -> str:
        if option.proposal is None:
            return "not tried"
        figure = f"ε = {epsilon(option.alone.epsilon)}" if option.alone else "no answer"
        return f"{figure}, {'planned' if option.planned else 'not planned'}"

    for was, now in zip(old.options, new.options, strict=True):
        noun = now.product.noun.capitalize()
        yield noun, cost(was), cost(now)
        if was.proposal and now.proposal and now.planned:
            yield f"{noun}: accuracy", was.proposal.accuracy, now.proposal.accuracy


def _settings(
    owner: str, old: Mapping[str, Any], new: Mapping[str, Any]
) -> Iterator[tuple[str, str, str]]:
    # A key that only one has came with a new version of dpreport, not from the steward.
    for key in (key for key in new if key in old):
        yield f"{owner}: {key}", _written(old[key]), _written(new[key])


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} = {_written(x)}" for key, x in value.items()) or "not set"
    if isinstance(value, list | tuple):
        return ", ".join(map(_written, value)) or "none"
    if isinstance(value, bool):
        return json.dumps(value)
    return "not set" if value is None else value if isinstance(value, str) else f"{value:.12g}"


def _attributes(old: Report, new: Report) -> Iterator[tuple[str, str, str]]:
    before, after = ([x.name for x in report.histograms] for report in (old, new))
    yield from ((name, "absent", "added") for name in after if name not in before)
    yield from ((name, "present", "removed") for name in before if name not in after)


def _statistics(old: Report, new: Report) -> Iterator[tuple[str, str, str]]:
    before, after = (
        {y.name: y for x in r.proposals if isinstance(x, StatisticsProposal) for y in x.statistics}
        for r in (old, new)
    )
    for name in after | before:
        was, now, subject = before.get(name), after.get(name), f"Statistic {name}"
        if not (was and now):
            yield (subject, "present", "removed") if was else (subject, "absent", "added")
            continue
        yield subject, _need(was), _need(now)
        yield from _settings(subject, *(x.settings.model_dump(mode="json") for x in (was, now)))
        yield f"{subject}: figures", number(was.cells), number(now.cells)


def _need(statistic: StatisticResult) -> str:
    alone = [f"ε = {epsilon(statistic.epsilon)} alone"] if statistic.epsilon else []
    return ", ".join([*alone, VERDICTS[statistic.verdict].lower()])


def _recommendations(old: Report, new: Report) -> list[tuple[str, str, str]]:
    before, after = ({(x.attribute, x.share): x for x in r.recommendations} for r in (old, new))
    kept = {x.name for x in old.histograms} & {x.name for x in new.histograms}
    rows = [(key, before.get(key), after.get(key)) for key in after | before if key[0] in kept]
    rows.sort(key=lambda x: bool(x[1] and x[2] and x[1].verdict == x[2].verdict))
    return [(", ".join(key), _advice(was, now), _advice(now, was)) for key, was, now in rows]


def _advice(row: Recommendation | None, other: Recommendation | None) -> str:
    """Its ε, and whatever else sets it apart from the other."""
    if row is None:
        return "not advised on"
    parts = [] if row.guaranteed_epsilon is None else [f"ε = {epsilon(row.guaranteed_epsilon)}"]
    if not (parts and other and other.verdict == row.verdict):
        parts.append(VERDICTS[row.verdict].lower())
    if row.mechanism and other and other.mechanism not in (None, row.mechanism):
        parts.append(row.mechanism)
    if row.mechanism and other and other.mechanism and other.guarantee != row.guarantee:
        parts.append(f"{row.guarantee} guarantee")
    return ", ".join(parts)


@dataclass(frozen=True)
class Account:
    """The ledger as it stands today, under the terms that its totals go by.

    With a limit `per` year or the like, `dated` says how rows were put in those spans.
    """

    ledger: Sequence[Spend]
    accountant: Accountant
    per: Period | None = None
    dated: str | None = None

    @classmethod
    def under(cls, config: Config, ledger: Sequence[Spend]) -> Self:
        """Under the terms of today's config, which may not be those of the last release."""
        return cls(ledger, config.policy.accountant, config.policy.per, dating(config))

    def total(self, population: str | None = None, release: str | None = None) -> Total | None:
        """The total that the limit holds, in the span that fares worst.

        None where the spends protect different units.
        """
        return self._worst(self.ledger, self._budget(population, release))

    def overall(self, population: str | None = None, release: str | None = None) -> Total | None:
        """A person's total over all periods, where the limit holds only each span's."""
        spanned, name = self.per and not self._mixed, self._budget(population, release)
        return overall(self.ledger, name, self.accountant) if spanned else None

    @cached_property
    def left(self) -> float:
        """The most that one more spend may add, under a limit for all time."""
        return spendable(self.ledger, None, self.accountant)

    def of(self, release: str) -> Total | None:
        return self._worst([x for x in self.ledger if x.release == release], None)

    @property
    def running(self) -> list[tuple[Spend, Total | None]]:
        """Each spend, with the total that it then made in its own span."""
        return [
            (x, self._worst(self.ledger[: i + 1], x.population, x))
            for i, x in enumerate(self.ledger)
        ]

    def _budget(self, population: str | None, release: str | None) -> str | None:
        """The name that a population's spends count under. Merged ledgers can make it another."""
        if not population or name_key(population) in (name_key(x.population) for x in self.ledger):
            return population
        return next((x.population for x in self.ledger if x.release == release), population)

    @cached_property
    def _mixed(self) -> bool:
        return len({(x.unit, x.person) for x in self.ledger}) > 1

    def _worst(
        self, spends: Sequence[Spend], population: str | None, beside: Spend | None = None
    ) -> Total | None:
        if self._mixed:
            return None
        period = CalendarPeriod.named(beside.release) if beside and beside.period_of else None
        spans = by_span(spends, self.per, self.dated, period)
        return total_of(worst_span(spans, population, self.accountant), self.accountant)


def _table_changes(old: Report, new: Report) -> list[Change]:
    """How the published tables differ in what they are of."""
    before, after = ({x.table.name: x.title for x in current(report)} for report in (old, new))
    pairs = ((x, before.get(x, "absent"), after.get(x, "absent")) for x in after | before)
    return [Change(*pair) for pair in pairs if pair[1] != pair[2]]


def history_page(releases: Sequence[Report], account: Account, audience: Audience) -> Page:
    history = [
        (
            new,
            # A verdict is advice on what to publish, which a reader of the result has no use for.
            None if for_readers(new) else Standing(new),
            old,
            (_table_changes if for_readers(new) else changes)(old, new) if old else [],
            account.of(new.release),
        )
        for new, old in zip(releases, [None, *releases], strict=False)
    ]
    spent, public = account.total(), audience == "public"
    # A name that is on no page of a public site may say whom an export was for.
    named = {x.release for x in releases} if public else {x.release for x in account.ledger}
    context = {
        "history": history[::-1],
        "ledger": account.running,
        "named": named,
        "account": account,
        "spent": spent,
        "overall": account.overall(),
        "limit": account.accountant.limit,
        "nouns": {name: product.noun for name, product in PRODUCTS.items()},
        "broken": account.accountant.broken(spent) if spent else [],
        "populations": any(x.population for x in account.ledger),
    }
    return Page("releases.html", "Ledger", View("pages/releases.html", context))
