"""One set of changes to the targets, under which what `publish` spends is enough for them all."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal, get_args

from dpreport.errors import DpreportError
from dpreport.model import Share
from dpreport.notes import Note
from dpreport.planning.planner import Planner
from dpreport.products.catalogue import PER_ATTRIBUTE, PRODUCTS, planned
from dpreport.products.proposal import Proposal, Remedy, Study
from dpreport.products.publication import PublicationPlan, fitting, publishable, releases
from dpreport.products.remedies import Offer, Remedies
from dpreport.products.statistics.forecast import Forecast
from dpreport.products.statistics.needs import Need
from dpreport.products.statistics.remedies import Changes, StatisticsRemedies, Variant
from dpreport.products.statistics.statistic import Statistic

# The statistics share out these parts of their budget in turn, until the whole is found to do.
_SPARING = (0.85, 0.6, 0.4)
# What a release may spend in place of the config's ε: the first that the limit has room for, and
# then any that is higher. Past the last, a promise is weak.
_SPENDS = (1, 0.5, 0.2, 0.1, 2, 3)
_Loss = Literal["detail", "groups", "table"]


@dataclass(frozen=True)
class Compromise:
    """The search for it.

    It would sooner raise what a release spends than leave a product out. Only where neither helps
    is a table's `worst` loss more than detail: its last `by` column, and then the table itself.
    """

    study: Study
    planner: Planner
    offers: Mapping[Share, Remedies]
    worst: _Loss = "detail"
    _needs: dict[str, Need] = field(default_factory=dict)

    def remedies(self) -> list[Remedy]:
        """The compromise, unless there is none or a higher `release_epsilon` alone would do."""
        pending = self.planner.assessed.pending
        shares = publishable(x.share for x in pending)
        judged = [x for x in pending if x.cost or x.conflicts]
        if not judged or len(shares) < len(pending) or any(x.refusal for x in pending):
            return []
        with suppress(DpreportError):
            if any(all(self._meets(x, y) for y in judged) for x, _ in self._releases(shares)):
                return []
            searches = [replace(self, worst=x) for x in get_args(_Loss)]
            plans = dict.fromkeys([tuple(shares), tuple(shares[:1])])
            for search, kept in product(searches, plans):
                for release, policy in self._releases(kept):
                    if remedy := search._remedy(release, policy, judged):
                        return [remedy]
        return []

    @cached_property
    def _header(self) -> list[str]:
        return [x.name for x in self.study.marginals.profile.columns]

    def _meets(self, release: PublicationPlan, proposal: Proposal) -> bool:
        return release.meets(proposal, self.study.config, self._header)

    def _releases(
        self, shares: Sequence[Share]
    ) -> Iterator[tuple[PublicationPlan, dict[str, Any]]]:
        """The releases that the policy admits, with their lines: the config's, then round ones."""
        config, assessed = self.study.config, self.planner.assessed
        accountant, count, least = assessed.accountant, releases(config) or 1, 0.0
        for epsilon in (None, *_SPENDS):
            if epsilon and not least < epsilon <= config.policy.max_epsilon:
                continue
            with suppress(DpreportError):
                plan = PublicationPlan.of(config, shares, lambda: self._header, epsilon)
                all_fit = not epsilon or fitting(accountant, [], plan.loss, count) == count
                if all_fit and fitting(accountant, assessed.spent, plan.loss, 1):
                    least = plan.epsilon
                    yield plan, {"release_epsilon": epsilon} if epsilon else {}

    def _remedy(
        self, release: PublicationPlan, policy: dict[str, Any], judged: Sequence[Proposal]
    ) -> Remedy | None:
        """The changes under which this release meets every target, if there are any."""
        kept = list(release.parts)
        dropped = [x for x in self.planner.pending if x not in kept]
        others = [Note("budget.drop", way=PRODUCTS[x].noun) for x in dropped]
        if dropped or not planned(self.study.config):
            policy = {"plan": kept, **policy}
        variants: dict[str, list[Variant]] = {}
        after: list[Proposal] = []
        # The search among statistics is the slowest, so it comes last.
        for x in sorted(judged, key=lambda x: x.share == "statistics"):
            if x.share in dropped or self._meets(release, x):
                continue
            if isinstance(own := self.offers[x.share], StatisticsRemedies):
                if not (found := self._statistics(release, own, x)):
                    return None
                variants, after = found[0], [*after, found[1]]
            elif offer := self._looser(release, x.share):
                policy = {**policy, **offer.edit["policy",]}
                after += offer.proposals or ()
                others.append(offer.description)
            else:
                return None
        edit: dict[tuple[str, ...], dict[str, Any]] = {("policy",): policy} if policy else {}
        words = Note(
            "budget.compromise",
            statistics={name: [x.description for x in own] for name, own in variants.items()},
            others=others,
            spends=release.epsilon,
            written="release_epsilon" in policy,
        )
        edit |= {("statistics", name): _keys(own) for name, own in variants.items() if own}
        if gone := [name for name, own in variants.items() if not own]:
            edit["statistics",] = dict.fromkeys(gone)
        remedy = self.planner.of(kept).tried(Offer("compromise", words, edit, after))
        return remedy if remedy.fits else None

    def _looser(self, release: PublicationPlan, share: Share) -> Offer | None:
        """The mildest target for a whole table that this release meets."""
        ladders = () if share in PER_ATTRIBUTE else self.offers[share].ladders(self.planner)
        offers = (x for ladder in ladders for x in ladder if x.proposals)
        return next(
            (x for x in offers if all(self._meets(release, y) for y in x.proposals or ())), None
        )

    def _statistics(
        self, release: PublicationPlan, own: StatisticsRemedies, before: Proposal
    ) -> tuple[dict[str, list[Variant]], Proposal] | None:
        """Each statistic's changes, or none to leave it out, and what a build would then propose.

        The cheapest goes first, and leaves what it does not need of an even share to the rest.
        """
        forecast, tried = own.forecast, []
        whole = forecast.mechanism.budget(release.parts["statistics"].cost.epsilon or 0)
        order = sorted(zip(forecast.alone, own.changes, strict=True), key=lambda x: x[0])
        keep_all, (most, dearest) = self.worst != "table", order[-1]
        if keep_all and most > whole and not self._mildest(forecast, dearest, whole):
            return None
        for spared in _SPARING:
            left, variants = spared * whole, dict[str, list[Variant]]()
            for done, (alone, changes) in enumerate(order):
                fair = left / (len(order) - done)
                if alone > fair:
                    if not (found := self._mildest(forecast, changes, fair)) and keep_all:
                        return None
                    variants[changes.statistic.name] = found
                    alone = self._alone(forecast, found[-1].statistic) if found else 0
                left -= alone
            keys = {name: _keys(x) for name, x in variants.items()}
            # A statistic that has no answer gets none from changes to the others.
            if keys in tried or any(x.name not in keys for x in before.unanswered):
                continue
            tried.append(keys)
            config = forecast.changed(keys).study.config
            kept = {name: x for name, x in config.statistics.items() if keys.get(name, True)}
            study = replace(self.study, config=config.replace(statistics=kept), remedies={})
            after = PRODUCTS["statistics"].propose(study)
            if after and not after.unanswered and self._meets(release, after):
                return variants, after
        return None

    def _mildest(self, forecast: Forecast, changes: Changes, budget: float) -> list[Variant]:
        """A wider margin, or else a larger least group, or else coarser groups and then those."""

        def cost(variant: Variant) -> float:
            return self._alone(forecast, variant.statistic)

        truth = self._need(forecast, changes.statistic).bounded.truths[0]
        for ladder in (changes.margins(truth)[0], changes.min_groups(truth)):
            if ladder and cost(ladder[-1]) <= budget:
                return [ladder[bisect_left(ladder, True, key=lambda x: cost(x) <= budget)]]
        groups = (x for x in changes.groups() if self.worst != "detail" or x.statistic.settings.by)
        if not (coarser := min(groups, key=cost, default=None)):
            return []
        if cost(coarser) <= budget:
            return [coarser]
        rest = self._mildest(forecast, replace(changes, statistic=coarser.statistic), budget)
        return rest and [coarser, *rest]

    def _need(self, forecast: Forecast, statistic: Statistic) -> Need:
        if (key := repr((statistic.key, statistic.settings))) not in self._needs:
            self._needs[key] = forecast.apart(statistic)
        return self._needs[key]

    def _alone(self, forecast: Forecast, statistic: Statistic) -> float:
        need = self._need(forecast, statistic)
        return need.budget if need.budget and need.bounded.alone[0] < math.inf else math.inf


def _keys(variants: Sequence[Variant]) -> dict[str, Any]:
    return {key: x for variant in variants for key, x in variant.changes.items()}
