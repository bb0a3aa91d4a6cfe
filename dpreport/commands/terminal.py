"""What the commands print. Users' text is never read as markup or as control codes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.table import Column, Table

from dpreport.commands.check import Check
from dpreport.commands.export import Export
from dpreport.commands.ledger import Statement
from dpreport.commands.publish import Publication
from dpreport.model import Progress
from dpreport.privacy.accountant import Total
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.proposal import Recommendation
from dpreport.results import DRAFT, Report
from dpreport.results.outlook import Outlook
from dpreport.schema.profile import Profile
from dpreport.site.standing import Standing
from dpreport.wording import against, epsilon, exact, listed, sure


def _plain(text: str) -> str:
    return "".join(x if x.isprintable() or x == "\n" else " " for x in text)


def _console(*, error: bool = False) -> Console:
    return Console(stderr=error, markup=False, emoji=False, highlight=False)


def say(text: str = "", *, error: bool = False) -> None:
    _console(error=error).print(_plain(text), soft_wrap=True)


@contextmanager
def progress() -> Iterator[Progress]:
    """A spinner on a terminal, and in a log a line for each stage, once there has been a wait.

    A step is written "Stage: detail".
    """
    console = _console(error=True)
    if console.is_terminal:
        with console.status("Starting") as status:
            yield lambda step: status.update(console.render_str(_plain(step)))
        return
    start, shown = console.get_time(), set()

    def log(step: str) -> None:
        stage = step.partition(": ")[0]
        if stage not in shown and console.get_time() - start > 2:
            shown.add(stage)
            say(f"{stage} …", error=True)

    yield log


def _show_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(x, overflow="fold") for x in headers), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_plain, row))
    _console().print(table)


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
    for words, columns in noted.items():
        say(f"Note on {listed(columns)}: {words}")
    for note in profile.notes:
        say(f"Note: {note}")
    for warning in profile.warnings:
        say(f"Warning: {warning}")
    if profile.too_small:
        say(f"Warning: The table is too small. {profile.too_small}")


def show_advice(report: Report) -> None:
    standing = Standing(report)
    if not report.proposals:
        say("\nNo experiment here recommends an ε for an attribute.")
        return
    if standing.lines:
        advice, shares = {x.name: x.advice for x in standing.lines}, standing.shares
        names = dict.fromkeys(x.attribute for x in report.recommendations)
        say()
        _show_table(
            ["Attribute", *(f"Guaranteed ε for {x}" for x in shares)],
            ([name, *(_cell(advice[name].get(x)) for x in shares)] for name in names),
        )
    if any(row.guarantee == "conditional" for row in report.recommendations):
        say("* conditional: the attribute's page says what to declare to make it formal")
    ways = []
    for x in (x for x in report.options if x.proposal):
        alone = epsilon(x.alone.epsilon) if x.alone else ""
        verdict = "needs a config" if x.planned and standing.first_look else x.verdict
        ways.append((x.product.name, "yes" if x.planned else "no", alone, verdict))
    say()
    _show_table(["Way to share", "Planned", "ε for its targets", "Verdict"], ways)
    say(f"\n{_total(standing)}")
    if report.remedies:
        say("\nAny one of these would make it fit. The summary has the lines for the config.")
    for remedy in report.remedies:
        needs = f" The targets then need ε = {epsilon(remedy.total)}."
        say(f"  {remedy.description}{needs * (remedy is not standing.compromise)}")
    if (outlook := report.outlook) and not standing.stopped:
        say("\n" + "\n".join(_outlook(outlook, standing)))
    elif outlook and outlook.epsilon and outlook.enough is False:
        say(f"\n{outlook.size} That is too little for some figures to be reliable.")
    if standing.first_step:
        say(f"\nNext, write a config: {standing.first_step}")


def _outlook(outlook: Outlook, standing: Standing) -> Iterator[str]:
    if outlook.done:
        yield f"The plan was carried out, as release {outlook.done}."
    if outlook.epsilon:
        advice = None if standing.report.shortfall else outlook.advice
        yield f"{outlook.size} {advice or ''}".strip()
    if not (outlook.blocked or outlook.done):
        first = "" if outlook.asked else f"write {standing.plan_line} under [policy], then "
        how = " it as it stands" if standing.report.shortfall else ""
        yield f"To publish{how}, {first}run: {standing.commands()[0]}"


def _cell(row: Recommendation | None) -> str:
    if row is None:
        return ""
    if row.guaranteed_epsilon is None:
        return row.verdict
    figure = epsilon(row.guaranteed_epsilon) + ("*" if row.guarantee == "conditional" else "")
    return f"{figure:<8} {row.grade}"


def _total(standing: Standing) -> str:
    total, spent, limit = standing.total, standing.spent.epsilon, standing.limit
    if not standing.promised:
        return f"{standing.verdict.headline}."
    if not standing.proposes:
        return "No ε is recommended. The site gives the reasons."
    if standing.first_look:
        return "\n".join([f"{standing.verdict.headline}.", *standing.refusals])
    report = standing.report
    plan = listed(PRODUCTS[x.share].noun for x in report.proposals if x.planned)
    why = ", since the config asks for no way" if report.plan_from == "advice" else ""
    parts = f" ({epsilon(spent)} of it already spent)" if spent else ""
    of = f" of {standing.period}" if standing.period else ""
    needed = " to meet the targets" * standing.hypothetical
    lines = [
        f"The plan is to share {plan}{of}{why}.",
        f"Total per {standing.unit}{needed}: {_figure(total, limit)}{parts}.",
        f"Someone 50% sure {standing.secret} could become {sure(total.epsilon)}.",
        "The policy sets no total_epsilon to hold that to."
        if limit is None
        else f"That is {'over' if standing.over_limit else 'within'} the limit of {exact(limit)}.",
    ]
    if report.shortfall or report.judgement.verdict == "conflict":
        lines.append(f"{standing.verdict.headline}.")
    lines += standing.refusals
    if (published := standing.judged.published) and not report.judgement.broken:
        lines.append(f"Publishing the report too would make it {_figure(published, limit)}.")
    if total.filtered or (published and published.filtered and not report.judgement.broken):
        lines.append(standing.filtered)
    return "\n".join(lines)


def _figure(total: Total, limit: float | None) -> str:
    delta = f", δ = {epsilon(total.delta, 2)}" if total.delta else ""
    return f"ε = {against(total.epsilon, limit, epsilon)}{delta}"


def show_check(result: Check) -> None:
    figures = {"Spent": result.spent, "Proposed": result.proposed, "Total": result.total}
    if result.published:
        figures["With a public report too"] = result.published
    shown = (f"{k}: ε = {'unbounded' if x is None else epsilon(x, 6)}." for k, x in figures.items())
    say(" ".join(shown))
    if (result.total or math.inf) < (result.spent or 0) + (result.proposed or 0) - 1e-9:
        say("Separate noises partly cancel out, so the total is less than the sum of its parts.")
    for line in result.unchecked:
        say(f"Not checked: {line}")
    for line in result.warnings:
        say(f"Warning: {line}")
    for breach in result.breaches:
        say(breach.message)
    if result.release == DRAFT and result.spent and [x.kind for x in result.breaches] == ["total"]:
        say(
            "Nothing is overspent yet. That is for one more release; --release checks a stored one."
        )
    broken = result.shortfall or "The policy is broken."
    say("No limit of the policy is broken." if result.ok else broken)


def show_export(done: Export) -> None:
    if done.attributes[1:] and all(x.epsilon == done.epsilon for x in done.attributes):
        say(f"One ε = {epsilon(done.epsilon)} covers {listed(x.name for x in done.attributes)}.")
    else:
        rows = ((x.name, x.mechanism, epsilon(x.epsilon)) for x in done.attributes)
        _show_table(["Attribute", "Mechanism", "Guaranteed ε"], rows)
    say()
    _show_errors(done)
    say("\n".join([done.promise, *done.notes, ""]))
    doubled = done.model == "central" and done.accountant.protects == "values" and done.epsilon
    weight = ", which counts double in a total for people's values" if doubled else ""
    say(f"It costs ε = {epsilon(done.epsilon)} in all{weight}.")
    say(_charge(done, dry_run=not done.written))
    if done.written:
        say(f"Wrote {listed(map(str, done.written))}, and charged the ledger.")
    else:
        say("This was a dry run. Nothing was spent or written.")


def show_publication(done: Publication) -> None:
    _show_errors(done)
    limit, outlook = done.accountant.limit, done.outlook
    if done.reused:
        say(f"The statistics that were exported as {done.release} are shown, for nothing.")
    if not outlook:
        if not done.reused:
            say(f"Release {done.release} is already published, and is shown as it was stored.")
        say(f"Nothing was spent. The ledger's total is {_figure(done.after, limit)}.")
    else:
        say(f"{done.promise}\nThat covers {listed(PRODUCTS[x].noun for x in outlook.shares)}.")
        say(_charge(done, dry_run=done.dry_run, span=outlook.span))
        say(outlook.size)
        if outlook.overall:
            say(f"A person with rows in every period: {_figure(outlook.overall, None)}.")
    for share in done.left_out:
        say(f"{PRODUCTS[share].noun.capitalize()} go on no site. `dpreport export` writes them.")
    if done.dry_run:
        say("This was a dry run. Nothing was spent or written.")
    elif done.site:
        say(f"\nPublic site: {done.site / 'index.html'}")
        say(f"For GitHub Pages, copy {done.workflow} to .github/workflows/pages.yml.")


def _show_errors(done: Export | Publication) -> None:
    parts = {"The error to expect:": done.expected, "How it turned out:": done.achieved}
    for heading, lines in parts.items():
        if lines:
            say("\n  ".join([heading, *lines]) + "\n")


def _charge(done: Export | Publication, *, dry_run: bool, span: str | None = None) -> str:
    """How the ledger's total moves, and what is then left."""
    limit = done.accountant.limit
    went, remains = ("would go", "would be left") if dry_run else ("went", "is left")
    moved = (
        f"The ledger's total{f' for {span}' if span else ''} {went} from "
        f"{_figure(done.before, limit)} to {_figure(done.after, limit)}."
    )
    if done.after.unbounded:
        return f"{moved} Nothing more can be promised."
    return f"{moved} {done.left:.6g} {remains} of {exact(limit)}." if limit else moved


def show_ledger(statement: Statement) -> None:
    rows = []
    for x in statement.spends:
        what, per = f"{x.what} of {listed(x.shares or [x.share])}", x.person or x.unit
        cost = epsilon(x.epsilon), epsilon(x.delta, 2)
        rows.append((x.date, x.release, what, x.population or "", per, *cost))
    if rows:
        _show_table(["Date", "Release", "What", "Population", "Per", "ε", "δ"], rows)
    else:
        say("Nothing has been spent.")
    say()
    others = [x for x in statement.populations if x.population != statement.population]
    balances = [*statement.spans, *others] if statement.spans else statement.populations
    for balance in balances or [statement]:
        total, limit = Total(bound=balance.epsilon, delta=balance.delta), statement.limit
        whose = f'Population "{balance.population}"' if balance.population else "Total"
        whose += f" in {balance.span}" if balance.span else ""
        left = f"{balance.left:.6g} of {exact(limit)} is left."
        say(f"{whose}, for people's {statement.protects}: {_figure(total, limit)}. {left}")
        if balance.broken:
            say("That breaks the policy. `dpreport check` says how.")
    if statement.unconfirmed:
        say(statement.unconfirmed)
    if statement.overall:
        say(f"A person with rows in every period: {_figure(statement.overall, None)}.")
