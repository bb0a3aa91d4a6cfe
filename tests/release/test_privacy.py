"""Inputs that have made other tools leak. Together: under 1 false alarm in 10⁷ runs."""

import math
import re
from fnmatch import fnmatch

import pandas as pd
import pytest
from scipy import stats

from dpreport.errors import InputError
from tests.release.project import DECLARED, ROOMY, files, visits

EXACT = ROOMY + "[public]\nepsilon = 10000"
EVERY_KIND = """
[experiments]
counts = { kind = "counts", epsilon = 1, trials = 20 }
values = { kind = "values", epsilon = 1, trials = 20 }
response = { kind = "response", mechanisms = ["k-ary", "two-coin"], epsilon = 1, trials = 20 }
clustering = { kind = "clustering", mechanisms = ["dckpdp"], clusters = 900, trials = 2 }
disclosure = { kind = "disclosure", sensitive = ["town"], epsilon = 1, min_support = 0.001 }
"""


@pytest.mark.slow
def test_planted_markers_and_extremes_reach_no_output(project):
    table = visits(1237).assign(unused="UNUSEDMARKER", salary=lambda x: 100 * x["age"])
    table["email"] = [f"IDMARKER{i}@example.org" for i in range(len(table))]
    table["password"] = "SECRETMARKER"
    table["town"] = table["ward"]
    table.loc[7, ["ward", "town", "salary"]] = ["UNLISTEDMARKER", "RAREMARKER", 987654]
    project.data = project.folder / "PATHMARKER.csv"
    project.write(table)
    more = (
        '[attributes.town]\ntype = "category"\n[attributes.unused]\nrole = "ignore"\n'
        "[public]\ndelta = 1e-12\n" + ROOMY
    )
    project.configure(more=more, data="show_rows = true", experiments=EVERY_KIND)
    internal = project.build(out=project.site, single_file=project.folder / "out/internal.html")
    project.publish(out=project.folder / "out/public")
    project.export("counts", "out/counts.csv", epsilon=1)
    project.export("records", "out/records.csv", epsilon=1)

    public = files(project.folder / "out") | files(project.store.folder)
    ignored = [*public[".gitignore"].decode().split(), "internal.html"]
    private = [x for x in public if any(fnmatch(x.rpartition("/")[2], y) for y in ignored)]
    assert sorted(private) == [".lock", "internal.html", "v1/internal.json", "v1/table.json"]
    confidential = files(project.site) | {x: public.pop(x) for x in private}
    planted = rb"(?i)(unused|id|secret|unlisted|rare)marker|(?<![\d.])98[78],?(654|000)(?!\d)"
    for name, content in [*public.items(), *confidential.items()]:
        assert not re.search(planted, content), name
    for name, content in public.items():
        for secret in ("PATHMARKER", str(project.folder), internal.fingerprint[:12], "salary"):
            assert secret.encode() not in content, name
    assert next(x for x in internal.histograms if x.name == "salary").bounds[1] < 10_000


def test_a_declared_category_that_nobody_holds_gets_a_noisy_count(project):
    project.write({"letter": ["A", "A", "B"]})
    project.configure('[attributes.letter]\ncategories = ["A", "B", "C"]')
    assert project.publish().snapshot.attributes[0].labels[:3] == ["A", "B", "C"]
    # At this ε the noise is zero one time in two million, and two draws are made.
    tables = [project.export("counts", epsilon=1e-6)[1].set_index("value") for _ in range(2)]
    assert any(x.loc["C", "count"] for x in tables)


def test_sensitivity_is_the_width_of_the_bounds_and_columns_add_up(project):
    project.write(dict.fromkeys("abc", (0, 7)))
    declared = 'type = "real"\nbounds = [-2, 50]\nfill = 0\n'
    project.configure("".join(f"[attributes.{x}]\n{declared}" for x in "abc"))
    manifest, _ = project.export("records", epsilon=1, mechanism="laplace")
    assert [x["scale"] for x in manifest["attributes"]] == [52] * 3
    assert manifest["epsilon"] == project.store.ledger()[0].epsilon == 3


@pytest.mark.parametrize("share", ["counts", "records"])
def test_noise_is_fresh_for_each_column_and_each_export_whatever_the_seed(project, share):
    project.write({"a": [5] * 100, "b": [5] * 100})
    declared = 'type = "integer"\nbounds = [0, 100]\n'
    project.configure(f"[attributes.a]\n{declared}[attributes.b]\n{declared}", top="seed = 1")
    columns = []
    for _ in range(2):
        table = project.export(share, epsilon=0.1)[1]
        if share == "counts":
            table = table.pivot(index="value", columns="attribute", values="count")
        columns += [tuple(sorted(table["a"])), tuple(sorted(table["b"]))]
    assert len(set(columns)) == 4


@pytest.mark.parametrize(("cells", "kept"), [("AB", 0.75), ("ABCD", 0.5)])
def test_randomized_response_keeps_the_truth_as_often_as_it_should(project, cells, kept):
    project.write({"letter": ["A"] * 20_000})
    project.configure(f'[attributes.letter]\ncategories = {list(cells)}\nfill = "B"')
    table = project.export("records", epsilon=math.log(3))[1]
    low, high = stats.binom.interval(1 - 1e-9, 20_000, kept)
    assert low <= (table["letter"] == "A").sum() <= high


def test_a_value_outside_the_declared_domain_leaves_no_note(project):
    project.write({"age": [-3, 250, "old", 30], "ward": ["West", "North", "", "north"]})
    project.configure(more=EXACT, data="max_misread = 0.25")
    report = project.publish()
    assert [x.counts for x in report.snapshot.attributes] == [[1, 1, 0, 1, 1], [2, 0, 0, 2]]
    profile = report.profile
    assert not any([profile.notes, profile.warnings, *(x.notes for x in profile.columns)])


def test_a_blank_quasi_identifier_stands_alone(project):
    project.write({"sex": ["F", "F", ""], "ill": "no"})
    study = '[experiments.risk]\nkind = "disclosure"\nquasi_identifiers = ["sex"]'
    project.configure("", experiments=study)
    assert project.build(None).experiments[0].table()["k"][0] == 1


@pytest.mark.parametrize(
    ("date_format", "expected"),
    [("%Y/%m/%d", [0, 0, 9]), ("%d/%m/%Y", [0, 9, 0]), ("%m/%d/%Y", [9, 0, 0])],
)
def test_one_date_changes_how_no_other_is_read(project, date_format, expected):
    declared = "[attributes.day]\nbins = [2024-01-01, 2024-04-01, 2024-12-31]"
    project.configure(declared, EXACT, data=f'date_format = "{date_format}"\nmax_misread = 1')
    for release, extra in (("without", []), ("with", ["13/04/2024"])):
        project.write({"day": ["03/04/2024"] * 9 + extra})
        snapshot = project.publish(release).snapshot.attributes[0].counts
        exported = project.export("counts", release=release, epsilon=1e4)[1]["count"].tolist()
        assert snapshot == exported
        assert (pd.Series(snapshot) - expected).abs().sum() == len(extra)


def test_one_person_moves_the_counts_by_no_more_than_their_cap(project):
    """Not even rows that name nobody may push another person's row out."""
    data = 'person = "who"\ndrop_unnamed = true\nmax_rows_per_person = 1'
    project.configure(DECLARED, ROOMY, data=data)
    table = pd.DataFrame(
        {"who": ["", "a", "a", "", "b"], "age": [1, 30, 60, 90, 5], "ward": "East"}
    )

    def ages(rows):
        project.write(rows)
        release = f"v{len(project.store.ledger())}"
        manifest, made = project.export("counts", release=release, epsilon=1e4)
        return (made["count"][:5] / manifest["details"]["found"]["scaled_by"]).round()

    everyone = ages(table)
    for rows in ([0], [1, 2], [3], [4]):
        assert (everyone - ages(table.drop(rows))).abs().sum() <= 1


@pytest.mark.parametrize("epsilon", [0, -1, math.nan, math.inf])
def test_an_impossible_epsilon_is_named(project, epsilon):
    with pytest.raises(InputError, match="--epsilon"):
        project.export("counts", epsilon=epsilon)
    for more, key in (("[public]\n", r"public\.epsilon"), ("", r"attributes\.ward\.epsilon")):
        project.configure(more=f"{more}epsilon = {epsilon}")
        with pytest.raises(InputError, match=key):
            project.publish()


def test_a_column_that_no_experiment_names_reaches_no_output(project):
    project.write(visits().assign(other=["MARKER", "x"] * 1000))
    project.configure(experiments='[experiments]\nx = { kind = "counts", attributes = ["age"] }')
    report = project.build(out=project.site)
    assert [x.name for x in report.profile.columns] == ["age", "ward", "other"]
    for name, content in (files(project.site) | files(project.store.folder)).items():
        assert b"MARKER" not in content, name
