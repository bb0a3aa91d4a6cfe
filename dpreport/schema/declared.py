"""The attributes that may leave with a guarantee, as the config alone describes them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from dpreport.config import Config, column_key
from dpreport.config.attribute import AttributeSettings
from dpreport.config.codebook.labelled import is_package
from dpreport.config.text import attribute_table
from dpreport.errors import InputError
from dpreport.model import Role
from dpreport.schema.conditions import known_range
from dpreport.schema.domain import MISSING_OR_OTHER, OTHER, Domain, declared_domain
from dpreport.schema.labels import Hierarchy, fill_label, hierarchy_of
from dpreport.schema.roles import is_left_out, stated_role

_BOUNDS = "bounds = [LOW, HIGH]"
_CATEGORIES = 'categories = ["FIRST", "SECOND"]'
_IN_BOOK = "# Naming it is enough: the code book declares it."
_OWN_LABELS = (
    "The file's own value labels count once `dpreport init` has copied them, or data.codebook "
    "names the file. "
)
_TYPE = f'type = "TYPE"  # integer, real or date, with {_BOUNDS}; or category'


@dataclass(frozen=True)
class Declared:
    """An attribute as the config gives it. An open `domain` has the categories known so far."""

    name: str
    role: Role
    domain: Domain
    hierarchy: Hierarchy | None = None
    description: str | None = None

    def with_released(self, labels: Sequence[str]) -> "Declared":
        """A copy with the categories that passed a noisy threshold, which are public."""
        known = {self.domain.key(x): x for x in (*labels, *self.domain.categories)}
        categories = tuple(x for x in known.values() if x != self.domain.extra)
        domain = replace(self.domain, declared=True, categories=categories)
        return replace(self, domain=domain if domain.fill is None else domain.with_other(OTHER))


def declared_attributes(
    config: Config,
    purpose: str,
    wanted: Callable[[str], object] = bool,
    header: Callable[[], Iterable[str]] = tuple,
) -> list[Declared]:
    """The wanted attributes that may be shared. Refuses any that the rows would have to settle."""

    def shared(names: Iterable[str]) -> list[str]:
        return [x for x in names if wanted(x) and not is_left_out(config, x)]

    written = set(map(column_key, config.attributes))
    others = [x for x in config.data.columns or () if column_key(x) not in written]
    names = shared([*config.attributes, *others])
    # The header only fills in the refusal: a column leaves only if the config names it.
    lacking = {x: lines for x in names if (lines := _lacking(config.attribute(x)))}
    if not names:
        lacking = {x: _lacking(config.attribute(x)) or [_IN_BOOK] for x in shared(header())}
    if not (names or lacking):
        raise InputError(
            f"There is nothing to share in {purpose}: each column is an identifier, a secret or "
            "ignored, or has its target set to false. Change that in the config."
        )
    if lacking:
        labelled = is_package(config.data.path) and not (config.data.codebook and config.file)
        raise InputError(
            f"Attributes must be declared for {purpose}, since anything read from the rows could "
            f"give a person away. {_OWN_LABELS * labelled}Complete these in the config, from what "
            f'you know without looking at the data, or set role = "ignore":\n\n{_paste(lacking)}'
        )
    return [_declare(config, x) for x in names]


def _paste(lines: dict[str, list[str]]) -> str:
    return "\n\n".join(attribute_table(name, *own) for name, own in lines.items())


def require_categories(attributes: Sequence[Declared]) -> None:
    if lacking := {x.name: [_CATEGORIES] for x in attributes if not x.domain.declared}:
        raise InputError(
            f"The categories of {', '.join(lacking)} are neither declared nor released by this "
            "release's public snapshot. Build it with --audience public, or declare them from "
            f"what you know without looking at the data:\n\n{_paste(lacking)}"
        )


def require_sections(config: Config) -> None:
    """Refuse a statistic of a column that has no section in the config or in its code book."""
    for name, statistic in config.statistics.items():
        for key, column in statistic.columns:
            if config.written(column) is None and not config.attribute(column).lists_values:
                raise InputError(
                    f'{config.at("statistics", name, key)}: "{column}" has no section in the '
                    "config, so nothing may be published from it. If it may, add one:\n\n"
                    + attribute_table(column, 'role = "quasi-identifier"')
                )


def _lacking(settings: AttributeSettings) -> list[str]:
    kind, lines = settings.declared_type, []
    if kind is None:
        lines.append('type = "TYPE"  # integer or real' if settings.declared_bounds else _TYPE)
    elif kind != "category" and not settings.declared_bounds:
        lines.append("bounds = [YYYY-MM-DD, YYYY-MM-DD]" if kind == "date" else _BOUNDS)
    if settings.bins == "sturges":
        lines.append('bins = NUMBER  # in place of "sturges", which depends on the number of rows')
    if settings.keep_commonest:
        lines.append(f"{_CATEGORIES}  # in place of keep_commonest")
    return lines


def _declare(config: Config, name: str) -> Declared:
    settings = config.attribute(name)
    kind, hierarchy = settings.declared_type or "category", hierarchy_of(settings)
    domain = declared_domain(name, settings, kind, hierarchy, within=known_range(config, name))
    # An open domain has one cell: the `fill`, or else the extra one.
    fill = fill_label(settings)
    domain = domain or Domain.of_labels([] if fill is None else [fill], settings, MISSING_OR_OTHER)
    stated = stated_role(config, name)
    role = stated[0] if stated else "quasi-identifier"
    return Declared(name, role, domain, hierarchy, settings.description)
