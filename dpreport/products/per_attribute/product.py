"""What the products that protect each attribute by itself, at an ε of its own, have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from dpreport.config import Config, column_key
from dpreport.config.studies import CountsSettings, ValuesSettings
from dpreport.config.text import attribute_table
from dpreport.errors import InputError, suggest
from dpreport.limits import EPSILON_RANGE
from dpreport.model import Share
from dpreport.notes import Note
from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.loss import PrivacyLoss, together
from dpreport.privacy.randomized_response import ON_ROWS
from dpreport.products.base import Product, Request, check_epsilon
from dpreport.products.domains import threshold_delta
from dpreport.products.plan import ExportedColumn, Origin, Plan
from dpreport.products.proposal import Conflict, Proposal, Recommendation, Study
from dpreport.schema.declared import Declared
from dpreport.schema.domain import Domain
from dpreport.studies.base import Skipped


class PerAttribute(Product):
    """A product with an ε for each attribute. Its name is also the config key of its targets."""

    # The kinds of experiment that its advice rests on.
    experiments: ClassVar[tuple[str, ...]]

    @abstractmethod
    def loss(self, epsilon: float, delta: float) -> PrivacyLoss:
        """The privacy loss of one attribute, at what the advice guarantees."""

    def by_default(self, config: Config) -> bool:
        tables = (config.policy, *config.attributes.values())
        return any(self.name in x.model_fields_set and getattr(x, self.name) for x in tables)

    def attributes(self, request: Request) -> list[Declared]:
        return request.attributes(lambda name: request.config.targets(name, self.name))

    def propose(self, study: Study) -> Proposal | None:
        return self.gather(study.recommendations, study.config)

    def gather(self, recommendations: Sequence[Recommendation], config: Config) -> Proposal | None:
        """The proposal to share each attribute as these recommend, if any is for this product."""
        if not (rows := [x for x in recommendations if x.share == self.name]):
            return None
        answered = [(x, x.guaranteed_epsilon) for x in rows if x.guaranteed_epsilon is not None]
        # Each attribute's ε, and the least and the most that it is likely to be.
        ends = [(row.delta, [x, *(row.likely or (x, x))]) for row, x in answered]
        losses = ([self.loss(x, delta) for x in epsilons] for delta, epsilons in ends)
        costs = [together(x) for x in zip(*losses, strict=True)]
        if any(row.finds_labels for row, _ in answered):
            deltas = [min(x.delta + threshold_delta(config, x.epsilon), 1) for x in costs]
            costs = [x.replace(delta=y, rho=None) for x, y in zip(costs, deltas, strict=True)]
        conditional = any(x.guarantee == "conditional" for x in rows)
        return Proposal(
            share=self.name,
            cost=costs[0] if costs else None,
            likely=(costs[1], costs[2]) if any(x.likely for x in rows) else None,
            guarantee="conditional" if conditional else "formal",
            accuracy=_accuracy([row for row, _ in answered]),
            conflicts=[_conflict(x) for x in rows if x.verdict == "conflict" or x.close],
            unanswered=[
                Skipped(name=x.attribute, reason=x.reason)
                for x in rows
                if x.verdict == "not-computable" and x.reason
            ],
            flags=[f"--each={row.attribute}={x:g}:{row.mechanism}" for row, x in answered],
        )


def _conflict(row: Recommendation) -> Conflict:
    needed, reason = row.guaranteed_epsilon, row.reason
    return Conflict(
        subject=row.attribute, epsilon=needed, limit=row.ceiling, reason=reason, close=row.close
    )


def _accuracy(rows: Sequence[Recommendation]) -> Note:
    if not rows:
        return Note("ways.no-answer")
    errors = [x.targets.get("misplaced") if x.rule == "target" else None for x in rows]
    misplaced = max(filter(None, errors)) if all(errors) else None
    wrong = max((x.wrong_rows for x in rows if x.wrong_rows is not None), default=None)
    return Note("ways.histograms", misplaced=misplaced, wrong=wrong)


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
    loss: Callable[[Mapping[str, Choice]], PrivacyLoss],
) -> dict[str, Choice]:
    """Each attribute's ε: its own, or else the one given for all, or else the snapshot's."""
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
        each = request.config.policy.accountant.most(
            lambda x: loss(chosen(x)), total, request.spent
        )
        if each < EPSILON_RANGE[0]:
            raise InputError(
                f"--total-epsilon {total:g} leaves nothing to split: the attributes' own ε use it "
                "up, or the mechanism promises nothing under this policy. Nothing was spent."
            )
    return chosen(each)


def _typed(request: Request, names: Sequence[str]) -> dict[str, Choice]:
    """The choices from `--each NAME=EPSILON`, which may end in `:MECHANISM`."""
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
    """What the release's public report recommends, or with `--split` allots."""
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
    public, split = request.public, request.options.get("split")
    own = column_key(name), share
    for part in public.budget.allocations if split and public.budget else ():
        if (column_key(part.attribute), part.share) == own and part.split == "best":
            return Choice(part.epsilon, "split", part.mechanism)
    for row in () if split else public.recommendations:
        if (column_key(row.attribute), row.share) == own and row.guaranteed_epsilon is not None:
            return Choice(row.guaranteed_epsilon, "snapshot", row.mechanism)
    advice = "split" if split else "recommendations"
    raise InputError(
        f'{name} has no ε for {share} in the public {advice} of release "{request.release}". '
        f"Leave it out with {share} = false, or choose one. {remedy}"
    )


@dataclass(frozen=True)
class Protection(ABC):
    """One attribute's mechanism. `epsilon` is for a person with up to `rows_per_person` rows."""

    domain: Domain
    epsilon: float
    rows_per_person: int

    @property
    @abstractmethod
    def cost(self) -> PrivacyLoss: ...

    @abstractmethod
    def expected(self) -> str:
        """The error to expect."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The fields of the manifest's entry that depend on the mechanism."""


AnyProtection = TypeVar("AnyProtection", bound=Protection)
Settings = TypeVar("Settings", CountsSettings, ValuesSettings)


@dataclass(frozen=True)
class EachAlone(Plan, Generic[AnyProtection]):
    """A plan that protects each attribute by itself, at an ε of its own."""

    config: Config
    attributes: Sequence[Declared]
    chosen: Mapping[str, Choice]
    protections: Mapping[str, AnyProtection]

    @staticmethod
    @abstractmethod
    def protect(request: Request, attribute: Declared, choice: Choice) -> AnyProtection:
        """One attribute's protection, at the ε that was chosen for it."""

    @classmethod
    def of(cls, request: Request, share: Share, attributes: Sequence[Declared]) -> Self:
        def protections(chosen: Mapping[str, Choice]) -> dict[str, AnyProtection]:
            return {x.name: cls.protect(request, x, chosen[x.name]) for x in attributes}

        names, common = [x.name for x in attributes], (request.config, attributes)
        chosen = choices(request, share, names, lambda x: cls(*common, x, protections(x)).cost)
        for name, choice in chosen.items():
            request.check_ceiling(name, choice.epsilon, typed=choice.origin == "declared")
        return cls(*common, chosen, protections(chosen))

    @property
    def cost(self) -> PrivacyLoss:
        return together([x.cost for x in self.protections.values()])

    @property
    def columns(self) -> list[ExportedColumn]:
        return [
            ExportedColumn.of(x, y.cost.epsilon, self.chosen[x.name].origin, **y.describe())
            for x, y in zip(self.attributes, self.protections.values(), strict=True)
        ]

    def expected(self) -> list[str]:
        return [f"{name}: {x.expected()}" for name, x in self.protections.items()]


def check_mechanism(request: Request, share: Share, known: Iterable[str]) -> None:
    asked, known = request.options.get("mechanism"), dict.fromkeys(known)
    if asked and asked not in known:
        raise InputError(
            f'--mechanism "{asked}" cannot export these attributes as {share}. '
            + suggest(asked, known)
        )


def mechanism_for(request: Request, name: str, choice: Choice, suited: Sequence[str]) -> str:
    """The first wish that suits the attribute, or else the first of those that suit it."""
    own, typed = request.config.attribute(name).mechanism, choice.origin == "declared"
    # One key serves counts and records, so a mechanism that is for the other is passed over.
    if own and own not in suited and own not in {**ON_ROWS, **ADDITIVE}:
        raise InputError(
            f'attributes.{name}.mechanism: "{own}" cannot be exported. {suggest(own, suited)}'
        )
    if typed and choice.mechanism and choice.mechanism not in suited:
        hint = suggest(choice.mechanism, suited)
        raise InputError(f'--each: "{choice.mechanism}" cannot export {name}. {hint}')
    wishes = (typed and choice.mechanism, own, request.options.get("mechanism"), choice.mechanism)
    return next((x for x in wishes if x and x in suited), suited[0])


def predicted_by(config: Config, default: Settings, name: str, mechanism: str = "") -> Settings:
    """The first experiment that predicts this export, so that the two agree."""
    for settings in config.experiments.values():
        if (
            isinstance(settings, type(default))
            and column_key(name) in map(column_key, settings.attributes or [name])
            and (not mechanism or mechanism in (settings.mechanisms or ()))
        ):
            return settings
    return default


def check_labels(attribute: Declared) -> None:
    if len(set(attribute.domain.labels)) < attribute.domain.size:
        raise InputError(
            f"attributes.{attribute.name}: two of its cells have one label. Merge them."
        )
