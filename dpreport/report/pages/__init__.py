"""The pages of a release."""

from dpreport.report import experiments
from dpreport.report.tables import tables_of
from dpreport.report.view import Page, View, slugs
from dpreport.results import Report


def pages_of(report, previous):
    names = slugs(x.name for x in report.histograms)
    return [
        *(
            Page(f"{x}.html", x, View("pages/stub.html"))
            for x in (
                "index",
                "attributes",
                "budget",
                "experiments",
                "evidence",
                "profile",
                "methods",
            )
        ),
        *(
            Page(
                f"attributes/{slug}.html",
                x,
                View("pages/stub.html"),
                experiments.sections(report, x),
            )
            for x, slug in names.items()
        ),
        *(
            Page(
                f"experiments/{x.name}.html",
                x.name,
                View("pages/experiment.html", {"result": x, "files": list(tables_of(x))}),
                (experiments.body(x, report),),
            )
            for x in report.experiments
        ),
    ]


def history_page(releases, ledger):
    return Page("releases.html", "Releases", View("pages/stub.html"))
