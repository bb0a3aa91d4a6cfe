"""The command line. Each command is one call into the library, and what to print after it.

The library takes seconds to load. So that help is quick, only a running command imports it.
"""

import gc
import io
import shlex
import sys
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Context, Option

import dpreport
from dpreport.errors import DpreportError, InputError, PolicyError, ReadingError

# Help shows these, so they are repeated here. A test holds them to the library's own.
DEFAULT_CONFIG = Path("dpreport.toml")
PRODUCTS = ("statistics", "synthetic", "counts", "records")

app = typer.Typer(
    help="Choose and defend a differential-privacy ε for every attribute of a table.",
    no_args_is_help=True,
    add_completion=False,
    # A rich traceback prints local variables, which may hold private rows.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigFile = Annotated[Path, Argument(help="The config.")]
Site = Annotated[Path, Option(help="The folder to write the site to.")]
Readers = Annotated[
    Literal["internal", "public"],
    Option(help="Who will read it. Only a public site is safe to publish."),
]
SingleFile = Annotated[Path | None, Option(help="Also write the report as one HTML file here.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show the cost and the error to expect; spend nothing.")
]
AllowUndeclared = Annotated[
    bool, Option("--allow-undeclared", help="Go on past undeclared values, or outlying people.")
]


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"dpreport {dpreport.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def say(text: str, *, error: bool = False) -> None:
    from dpreport.commands import terminal

    terminal.say(text, error=error)


@contextmanager
def _working() -> Iterator[Callable[[str], None]]:
    """Shows progress. After Ctrl-C, says what stands: a library may have renamed the exception."""
    try:
        from dpreport.commands import terminal

        gc.freeze()
        gc.enable()
        with terminal.progress() as progress:
            yield progress
    except BaseException as error:
        if not any(isinstance(x, KeyboardInterrupt) for x in (error, error.__context__)):
            raise
        stands = getattr(error, "__notes__", ["Nothing was spent."])
        say(" ".join(["Stopped.", *stands]), error=True)
        raise typer.Exit(130) from None


def _arguments(context: Context, *own: str) -> dict[str, Any]:
    """What was given, for the library's function, whose names are the same. `own` stay behind."""
    return {k: x for k, x in context.params.items() if k not in own and x not in (None, ())}


def _say_which_settings(source: Path) -> None:
    """A data file is built with the default settings, even where a config lies beside it."""
    from dpreport.config import load_config

    if source.suffix.lower() == ".toml":
        return
    for config in dict.fromkeys([source.parent / DEFAULT_CONFIG, DEFAULT_CONFIG]):
        with suppress(InputError):
            if (path := load_config(config).data.path) and path.resolve() == source.resolve():
                say(
                    f"\nThe default settings were used, and not those in {config}, which names "
                    f"this table. To use them, run: dpreport build {shlex.quote(str(config))}"
                )
                return


@contextmanager
def _pointing_to_init(source: Path) -> Iterator[None]:
    """An error names the key to set, but a bare data file has no config to set it in."""
    try:
        yield
    except ReadingError as error:
        if source.suffix.lower() == ".toml":
            raise
        flags = " or ".join(f"--{key.replace('_', '-')}" for key in error.keys)
        raise InputError(
            f"{error}\nThat setting goes in a config. `dpreport init` writes one and takes it as "
            f"{flags}; then run `dpreport build` with no data file."
        ) from None


@app.command()
def init(
    context: Context,
    data: Annotated[
        list[Path], Argument(help="A CSV, Parquet, Excel, Stata, SPSS or SAS file, or several.")
    ],
    out: Annotated[Path, Option(help="The config to write.")] = DEFAULT_CONFIG,
    codebook: Annotated[
        Path | None, Option(help="A Table Schema, a JSON dictionary, or a labelled .sav or .dta.")
    ] = None,
    confirmed: Annotated[
        list[str] | None, Option(help="A column whose labels or bounds in the book are public.")
    ] = None,
    encoding: Annotated[str | None, Option(help="Such as utf-16 or windows-1252.")] = None,
    separator: Annotated[str | None, Option(help="The character between cells.")] = None,
    skip: Annotated[int | None, Option(help="Lines above the header.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None,
    date_format: Annotated[str | None, Option(help="Such as %d/%m/%Y.")] = None,
) -> None:
    """Profile a table and write a short config to edit."""
    from dpreport.commands import terminal

    with _working(), _pointing_to_init(data[0]):
        profile = dpreport.init(**_arguments(context))
    terminal.show_profile(profile)
    argument = "" if out == DEFAULT_CONFIG else f" {shlex.quote(str(out))}"
    say(f"\nWrote {out}. Check it, then run: dpreport build{argument}")
    say(f"When its report satisfies you: dpreport publish{argument} --release v1")


@app.command()
def build(
    context: Context,
    source: Annotated[Path, Argument(help="A config, or a data file.")] = DEFAULT_CONFIG,
    out: Site = Path("site"),
    release: Annotated[str | None, Option(help="Store the results under this name.")] = None,
    audience: Readers = "internal",
    confirm_open: Annotated[
        bool, Option("--confirm-open", help="Confirm that open data really is public.")
    ] = False,
    allow_undeclared: AllowUndeclared = False,
    single_file: SingleFile = None,
    browse: Annotated[bool, Option("--open", help="Open the site in a browser.")] = False,
) -> None:
    """Run the experiments and write the site."""
    from dpreport.commands import terminal
    from dpreport.config import load_config
    from dpreport.config.periods import for_release
    from dpreport.release.changes import changed_settings

    with _working() as progress, _pointing_to_init(source):
        report = dpreport.build(**_arguments(context, "browse"), progress=progress)
    if report.profile.columns:
        terminal.show_profile(report.profile, noisy=report.snapshot is not None)
    # The pages name no folder above this one, but a command to be run from here needs it.
    typed = {x: str(source) for x in ("config_file", "data_file") if getattr(report, x)}
    terminal.show_advice(report.model_copy(update=typed))
    _say_which_settings(source)
    stored = release and report.audience == "public" and not report.open
    if stored and any(changed_settings(report, for_release(load_config(source), report.release))):
        say(f"\nRelease {release} is shown as it was stored. The new settings need a new release.")
    _show_site(out, single_file, confidential=report.confidential)
    if browse:
        webbrowser.open((out / "index.html").resolve().as_uri())


@app.command()
def publish(
    context: Context,
    release: Annotated[str, Option(help="The release's name, or with data.period its period.")],
    config: ConfigFile = DEFAULT_CONFIG,
    out: Site = Path("public"),
    dry_run: DryRun = False,
    allow_undeclared: AllowUndeclared = False,
) -> None:
    """Carry out the plan for one charge, and write the public site."""
    from dpreport.commands import terminal

    with _working() as progress:
        done = dpreport.publish(config, **_arguments(context, "config"), progress=progress)
    terminal.show_publication(done)


@app.command()
def render(
    config: ConfigFile = DEFAULT_CONFIG,
    out: Site = Path("site"),
    audience: Readers = "internal",
    single_file: SingleFile = None,
) -> None:
    """Rebuild the site from stored releases, with no data."""
    with _working():
        reports = dpreport.render(config, out=out, audience=audience, single_file=single_file)
    say(f"Releases: {', '.join(report.release for report in reports)}")
    _show_site(out, single_file, confidential=any(report.confidential for report in reports))


def _show_site(out: Path, single_file: Path | None, *, confidential: bool) -> None:
    say(f"\nSite{' (confidential: do not publish)' if confidential else ''}: {out / 'index.html'}")
    if single_file:
        hidden = " (listed in the .gitignore beside it)" if confidential else ""
        say(f"Single file: {single_file}{hidden}")


@app.command()
def export(
    context: Context,
    release: Annotated[str, Option(help="The release to charge in the ledger.")],
    share: Annotated[str, Option(help=f"The way to share: {', '.join(PRODUCTS)}.")],
    config: ConfigFile = DEFAULT_CONFIG,
    out: Annotated[
        Path | None, Option(help="A .csv or .parquet file; for several tables, a folder or .xlsx.")
    ] = None,
    epsilon: Annotated[
        float | None,
        Option(help="The guaranteed ε: for each attribute where each has its own, or else in all."),
    ] = None,
    total_epsilon: Annotated[
        float | None, Option(help="What the ledger's total should rise by.")
    ] = None,
    dry_run: DryRun = False,
    each: Annotated[
        list[str] | None, Option(help="One attribute's ε, as NAME=0.5 or NAME=0.5:MECHANISM.")
    ] = None,
    split: Annotated[
        bool, Option("--split", help="Use the best split from the release's public snapshot.")
    ] = False,
    mechanism: Annotated[str | None, Option(help="The mechanism, in place of the usual.")] = None,
    clusters: Annotated[int | None, Option(help="For a clustering mechanism: how many.")] = None,
    whole: Annotated[
        bool | None,
        Option(help="For statistics: whole counts, which is the default, or unbiased fractions."),
    ] = None,
    publish: Annotated[
        bool, Option("--publish", help="For statistics: show them on the release's site too.")
    ] = False,
    rows: Annotated[
        int | None, Option(help="For a synthetic table: how many, in place of a noisy count.")
    ] = None,
    allow_no_guarantee: Annotated[
        bool, Option("--allow-no-guarantee", help="Allow a mechanism that guarantees nothing.")
    ] = False,
    allow_undeclared: AllowUndeclared = False,
) -> None:
    """Write the protected data, and charge the ledger."""
    from dpreport.commands import terminal

    with _working() as progress:
        done = dpreport.export(config, **_arguments(context, "config"), progress=progress)
    terminal.show_export(done)


@app.command()
def audit(
    context: Context,
    original: Annotated[Path, Argument(help="The real table: a data file, or a config.")],
    shared: Annotated[Path, Argument(help="The synthetic or anonymised table to judge.")],
    holdout: Annotated[Path | None, Option(help="Real rows that its maker never saw.")] = None,
    out: Site = Path("site"),
    single_file: SingleFile = None,
    strict: Annotated[bool, Option("--strict", help="Exit 1 on a leak, or if incomplete.")] = False,
    predict: Annotated[str | None, Option(help="The column for a model to predict.")] = None,
    show_rows: Annotated[
        bool, Option("--show-rows", help="Show a few copied rows beside the real ones.")
    ] = False,
) -> None:
    """Say whether a table that someone else made leaks, and how useful it is."""
    from dpreport.site.audit import summary

    with _working() as progress:
        found = dpreport.audit(**_arguments(context, "strict"), progress=progress)
    say("\n".join(summary(found)))
    _show_site(out, single_file, confidential=True)
    failed = strict and found.verdict in ("leak", "incomplete")
    raise typer.Exit(PolicyError.exit_status if failed else 0)


@app.command()
def ledger(config: ConfigFile = DEFAULT_CONFIG, json: Json = False) -> None:
    """List the spends, and what is left."""
    from dpreport.commands import terminal

    statement = dpreport.ledger(config)
    if json:
        typer.echo(statement.model_dump_json(indent=2))
    else:
        terminal.show_ledger(statement)


@app.command()
def check(
    config: ConfigFile = DEFAULT_CONFIG,
    release: Annotated[str | None, Option(help="Check this stored release, with no data.")] = None,
    json: Json = False,
) -> None:
    """Say which limits of the policy are broken, and exit 1 if any is."""
    from dpreport.commands import terminal

    with _working() as progress:
        result = dpreport.check(config, release=release, progress=progress)
    if json:
        typer.echo(result.model_dump_json(indent=2))
    else:
        if release:
            say(f"Release {release} is held to its own day's policy, and the ledger to today's.")
        terminal.show_check(result)
    raise typer.Exit(0 if result.ok else PolicyError.exit_status)


def main() -> None:
    # What the libraries load stays to the end, so the collector rests until `_working` has set it
    # all aside.
    gc.disable()
    # A pipe on Windows would otherwise use a code page that has no ε.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        app(prog_name="dpreport")
    except DpreportError as error:
        say(f"Error: {error}", error=True)
        sys.exit(error.exit_status)
    finally:
        gc.enable()
