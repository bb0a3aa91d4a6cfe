"""A plan with a protection for each attribute, and how each one's mechanism is chosen."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from dpreport.accounting import Cost, together
from dpreport.attributes.declared import Declared
from dpreport.config import Config, column_key
from dpreport.config.experiments import CountsSettings, ValuesSettings
from dpreport.errors import InputError, suggest
from dpreport.mechanisms.additive import ADDITIVE
from dpreport.mechanisms.plan import ExportedColumn, Plan
from dpreport.mechanisms.protections import Protection
from dpreport.mechanisms.response import ON_ROWS
from dpreport.model import Share
from dpreport.ways.per_attribute.choices import Choice, choices
from dpreport.ways.request import Request

Settings = TypeVar("Settings", CountsSettings, ValuesSettings)


@dataclass(frozen=True)
class EachAlone(Plan):
    attributes: Sequence[Declared]
    chosen: Mapping[str, Choice]
    protections: Mapping[str, Protection]

    @classmethod
    def of(
        cls,
        request: Request,
        share: Share,
        attributes: Sequence[Declared],
        protect: Callable[[Declared, Choice], Protection],
    ) -> Self:
        def protections(chosen: Mapping[str, Choice]) -> dict[str, Protection]:
            return {x.name: protect(x, chosen[x.name]) for x in attributes}

        names = [x.name for x in attributes]
        chosen = choices(request, share, names, lambda x: cls(attributes, x, protections(x)).cost)
        for name, choice in chosen.items():
            request.check_ceiling(name, choice.epsilon, typed=choice.origin == "declared")
        return cls(attributes, chosen, protections(chosen))

    @property
    def cost(self) -> Cost:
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
