"""What the commands print. Users' text is never read as markup or as control codes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.table import Table

from dpreport.advice.model import Recommendation
from dpreport.attributes.profile import Profile
from dpreport.export import manifest_path
from dpreport.model import SHARES, Progress
from dpreport.release.manifest import Manifest
from dpreport.report.standing import Standing
from dpreport.results import Report
from dpreport.wording import epsilon, listed, sure


def _plain(text: str) -> str:
    return "".join(x if x.isprintable() or x == "\n" else " " for x in text)


def _console(*, error: bool = False) -> Console:
    return Console(stderr=error, markup=False, emoji=False, highlight=False)


def say(text: str = "", *, error: bool = False) -> None:
    _console(error=error).print(_plain(text), soft_wrap=True)


@contextmanager
def progress() -> Iterator[Progress]:
    """A spinner on a terminal, and in a log a line for each step that comes after a long wait."""
    console = _console(error=True)
    if console.is_terminal:
        with console.status("Starting") as status:
            yield lambda step: status.update(console.render_str(_plain(step)))
        return
    last = console.get_time()

    def log(step: str) -> None:
        nonlocal last
        if console.get_time() - last > 2:
            say(f"{step} …", error=True)
            last = console.get_time()

    yield log


def _table(*headers: str) -> Table:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    return table


def show_profile(profile: Profile, *, noisy: bool = False) -> None:
    names = ", ".join(column.name for column in profile.columns)
    read = "The noisy snapshot has about" if noisy else "Read"
    say(f"{read} {profile.rows:,} rows and {len(profile.columns)} columns: {names}")
    noted: dict[str, list[str]] = {}
    for column in profile.columns:
        if column.role in ("identifier", "secret"):
            say(f"Left out {column.name} ({column.role}). {column.role_reason}")
        for note in column.notes:
            noted.setdefault(note, []).append(column.name)
    for note, columns in noted.items():
        say(f"Note on {listed(columns)}: {note}")
    for note in profile.notes:
        say(f"Note: {note}")
    if profile.cap and profile.cap.rows_dropped:
        say(f"Note: data.max_rows_per_person left out {profile.cap.rows_dropped:,} more rows.")
    for warning in profile.warnings:
        say(f"Warning: {warning}")


def show_advice(report: Report) -> None:
    rows: dict[str, dict[str, Recommendation]] = {}
    for row in report.recommendations:
        rows.setdefault(row.attribute, {})[row.share] = row
    if not rows:
        say("\nNo experiment here recommends an ε for an attribute.")
        return
    table = _table("Attribute", "Guaranteed ε for counts", "Guaranteed ε for records")
    for name, shares in rows.items():
        table.add_row(_plain(name), *(_cell(shares.get(share)) for share in SHARES))
    say()
    _console().print(table)
    if any(row.guarantee == "conditional" for row in report.recommendations):
        say("* conditional: the attribute's page says what to declare to make it formal")
    say(f"\n{_total(Standing(report))}")


def _cell(row: Recommendation | None) -> str:
    if row is None:
        return ""
    if row.guaranteed_epsilon is None:
        return row.verdict
    figure = epsilon(row.guaranteed_epsilon) + ("*" if row.guarantee == "conditional" else "")
    return f"{figure:<8} {row.verdict}"


def _total(standing: Standing) -> str:
    total, recommended, spent = standing.total, standing.recommended, standing.spent.epsilon
    if total.unbounded:
        return "The ledger holds an export with no guarantee, so the total is unbounded."
    if not standing.answered:
        return "No ε is recommended. The site gives the reasons."
    parts = f"records {epsilon(recommended.records)} + 2 × counts {epsilon(recommended.counts)}"
    parts += f" + {epsilon(spent)} already spent" if spent else ""
    verdict = "The policy sets no total_epsilon to hold that to."
    if standing.limit is not None:
        side = "over" if standing.over_limit else "within"
        verdict = f"That is {side} the limit of {standing.limit:g}."
    return (
        f"Total per {standing.unit}: ε = {epsilon(total.epsilon)} ({parts}).\n"
        f"Someone 50% sure of a {standing.unit}'s values could become {sure(total.epsilon)}.\n"
        f"{verdict}"
    )


def show_export(manifest: Manifest, out: Path) -> None:
    table = _table("Attribute", "Mechanism", "Guaranteed ε")
    for column in manifest.attributes:
        table.add_row(_plain(column.name), column.mechanism, epsilon(column.epsilon))
    _console().print(table)
    say("\n".join(["", manifest.promise, *manifest.notes]))
    say(f"\nWrote {out} and {manifest_path(out)}, and charged the ledger.")
