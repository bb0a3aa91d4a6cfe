"""The public site. No check here on its noise has a false-alarm rate above 1 in 10⁸."""

import math
import re
import shutil
import tomllib
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from dpreport.commands.build import build
from dpreport.config import load_config
from dpreport.errors import InputError, PolicyError
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.counts.snapshot import SnapshotPlan, estimate_marginals
from dpreport.schema.snapshot import NoisyCounts, Snapshot
from dpreport.site.downloads import snapshot_table
from tests.release.project import DECLARED, QUICK, RESPONSE, files, visits
from tests.support import ADULT

# At this ε the noise is zero but for one time in e^1000.
EXACT = "[policy]\ntotal_epsilon = 1e6\n[public]\nepsilon = 10000\ndelta = 1e-6"
UNDECLARED = '[attributes.ward]\ntype = "category"'


def counts_of(report, name):
    noisy = next(x for x in report.snapshot.attributes if x.attribute == name)
    return dict(zip(noisy.labels, noisy.counts, strict=True))


def test_a_snapshot_is_charged_once_and_reused_without_the_data(project):
    first = project.publish()
    (spend,) = project.store.ledger()
    assert (spend.release, spend.what, spend.model) == ("v1", "snapshot", "central")
    assert (spend.epsilon, spend.delta) == (first.snapshot.epsilon, first.snapshot.delta) == (1, 0)
    assert [(x.epsilon, round(x.scale, 9)) for x in first.snapshot.attributes] == [(0.5, 2)] * 2
    assert first.judgement.spent.central == 1
    assert first.fingerprint is None
    project.data.unlink()
    assert project.publish() == first
    assert project.store.ledger() == [spend]


@pytest.mark.slow
def test_render_needs_neither_the_data_nor_the_internal_results(project):
    project.configure(experiments=QUICK + RESPONSE)
    project.build()
    project.publish(out=project.site, single_file=project.folder / "built.html")
    built = files(project.site)
    project.data.unlink()
    (project.store.folder / "v1/internal.json").unlink()
    shutil.rmtree(project.site)
    project.render(audience="public", single_file=project.folder / "rendered.html")
    assert files(project.site) == built
    assert len({(project.folder / x).read_bytes() for x in ("built.html", "rendered.html")}) == 1


@pytest.mark.slow
def test_tables_with_the_same_noisy_counts_give_the_same_public_bytes(project, monkeypatch):
    """With the noise's output held still, no other path from the rows is left open."""

    class Still:
        def geometric(self, values, scale):
            return 300 + 100 * np.arange(len(values))

    monkeypatch.setattr("dpreport.commands.build.SecureNoise", Still)
    monkeypatch.setattr("dpreport.release.ledger.secrets", Mock(token_hex=lambda _: "id"))
    odd = pd.DataFrame({"AGE": ["-7", "n/a", "1e9"], "ward": ["west", " NORTH", ""], "x": 1})
    outputs = []
    for table, name in ((visits(), "table.csv"), (odd, "other.csv")):
        project.data = project.folder / name
        project.write(table)
        project.configure(experiments="")
        project.publish(out=project.site)
        (project.store.folder / "v1/table.json").unlink()  # Confidential, and ignored by git.
        outputs.append((files(project.site), files(project.store.folder)))
        shutil.rmtree(project.store.folder)
    assert outputs[0] == outputs[1]


def test_experiments_that_need_rows_are_left_out_with_a_reason(project):
    project.configure(experiments="")
    report = project.publish()
    assert [x.kind for x in report.experiments] == ["counts", "response"]
    assert [x.name for x in report.left_out] == ["values", "disclosure", "synthetic"]


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"attributes": ""}, InputError, r"(?s)attributes\.age\].*attributes\.ward\]"),
        ({"more": "[policy]\ncounts = false\nrecords = false"}, InputError, "nothing to share"),
        ({"attributes": '[attributes.age]\nrole = "sensitive"'}, InputError, 'type = "TYPE"'),
        ({"attributes": DECLARED.replace("4", '"sturges"')}, InputError, "sturges"),
        ({"attributes": "[attributes.ward]\nkeep_commonest = 2"}, InputError, "keep_commonest"),
        ({"data": "rows = [1, 10]"}, InputError, r"data\.rows"),
        ({"more": '[attributes.nope]\ntype = "category"'}, InputError, 'no column "nope"'),
        ({"experiments": QUICK + 'mechanisms = ["nope"]'}, InputError, "nope"),
        ({"top": 'notes = "absent.md"'}, InputError, r"absent\.md"),
        ({"more": "[policy]\ntotal_epsilon = 0.9"}, PolicyError, "from 0 to 1"),
    ],
)
def test_a_refusal_spends_nothing(project, settings, error, message):
    project.configure(**settings)
    with pytest.raises(error, match=message):
        project.publish(out=project.site)
    assert project.store.ledger() == []
    assert project.store.reports("public") == []
    assert not project.site.exists()


@pytest.mark.parametrize("option", ["out", "single_file"])
def test_a_destination_is_refused_before_spending(project, option):
    with pytest.raises(InputError, match=r"table\.csv"):
        project.publish(**{option: project.data})
    assert project.store.ledger() == []


def test_the_lines_to_paste_list_all_that_is_missing_and_hold_no_observed_value(project):
    project.write({"age": [37], 'mum\'s "day"': ["2024-03-09"]})
    project.configure(
        '[attributes.age]\ntype = "integer"\n[attributes."mum\'s \\"day\\""]\ntype = "date"'
    )
    with pytest.raises(InputError) as refusal:
        project.publish()
    lines = str(refusal.value).split("\n\n", 1)[1]
    assert not re.search(r"\d", lines)
    filled = tomllib.loads(re.sub(r"\[(LOW|YYYY).*", "[]", lines))
    assert filled == {"attributes": {"age": {"bounds": []}, 'mum\'s "day"': {"bounds": []}}}


def test_a_public_site_of_private_data_needs_a_release(project):
    with pytest.raises(InputError, match="needs --release"):
        project.publish(None)
    with pytest.raises(InputError, match="must be declared"):
        build(project.data, audience="public", release="v1", out=None)


def test_open_data_is_published_whole_and_free_but_only_when_confirmed(project):
    project.configure(data="open = true")
    with pytest.raises(InputError, match="--confirm-open"):
        project.publish()
    report = project.publish(confirm_open=True)
    assert (report.snapshot, report.profile.rows, project.store.ledger()) == (None, 2000, [])

    project.configure()
    for action in (project.publish, lambda: project.render(audience="public")):
        with pytest.raises(InputError, match="holds true counts"):
            action()


def test_a_lost_ledger_does_not_reset_the_budget(project):
    project.publish()
    (project.store.folder / "ledger.jsonl").unlink()
    shutil.rmtree(project.store.folder / "_receipts")
    with pytest.raises(InputError, match='lacks the snapshot of release "v1"'):
        project.publish("v2")


def test_undeclared_labels_pass_the_threshold_in_a_spelling_that_many_share(project):
    project.write({"age": 40, "ward": ["NORTH"] * 900 + ["North", "", "Rare"] * 4})
    project.configure(DECLARED.split("[attributes.ward]")[0] + UNDECLARED, EXACT)
    report = project.publish()
    assert counts_of(report, "ward") == {"NORTH": 904, "(missing or other)": 8}
    assert report.histograms[1].counts == [904, 8]
    assert report.snapshot.delta == project.store.ledger()[0].delta == 1e-6
    assert any("only the 1 that passed" in x for x in report.recommendations[1].cautions)

    manifest, table = project.export("counts", epsilon=1e4)
    assert manifest["attributes"][1]["cells"] == ["NORTH", "(missing or other)"]
    assert table["count"].tolist()[-2:] == [904, 8]


def test_the_fill_of_undeclared_categories_is_always_a_cell(project):
    project.write({"ward": ["north"] * 9 + ["unknown", "", "rare"], "x": 1})
    project.configure(UNDECLARED + '\nfill = "Unknown"', EXACT)
    report = project.publish()
    assert counts_of(report, "ward") == {"north": 9, "Unknown": 2, "(other)": 1}
    assert report.histograms[0].labels == ["north", "Unknown", "(other)"]
    _, table = project.export("counts", epsilon=1e4)
    assert dict(zip(table["value"], table["count"], strict=True)) == counts_of(report, "ward")


def test_labels_under_the_threshold_do_not_pass_for_the_fill(project):
    project.write({"ward": ["north"] * 9 + ["south", "", "rare", "rarer"], "x": "y"})
    project.configure(UNDECLARED + '\nfill = "south"\n[attributes.x]\ncategories = ["y"]', EXACT)
    ward = project.publish().histograms[0]
    assert dict(zip(ward.labels, ward.counts, strict=True)) == {
        "north": 9,
        "south": 2,
        "(other)": 2,
    }


def test_rows_under_rare_labels_are_counted_within_the_margin(project, monkeypatch):
    """The counts' noise is seeded. A lone label passes with a chance under 1 in 10¹²."""
    noise = SimulatedNoise(np.random.default_rng(0))
    monkeypatch.setattr("dpreport.commands.build.SecureNoise", lambda: noise)
    project.write({"ward": ["north"] * 1200 + ["south"] * 800 + [f"r{i}" for i in range(3000)]})
    project.configure(UNDECLARED, "[public]\ndelta = 1e-12")
    report = project.publish()
    table = snapshot_table(report.snapshot, 0.95).set_index("value")
    true = pd.Series({"north": 1200, "south": 800, "(missing or other)": 3000})
    assert ((table.low <= true) & (true <= table.high)).all()
    # At scale 2, P(|z| > 6) = 2 α⁷ / (1 + α) = 3.8% with α = e^−½, and P(|z| > 5) = 6.2%.
    assert set(table.high - table["count"]) == {6}
    assert report.profile.rows == pytest.approx(5000, abs=12)


def test_an_older_snapshots_last_cell_is_named_for_what_it_counted():
    labels, common = ["north", "(missing or other)"], {"epsilon": 1, "delta": 1e-6}
    noisy = NoisyCounts(
        attribute="x", labels=labels, counts=[99, 0], scale=1, threshold=14, **common
    )
    table = snapshot_table(Snapshot(attributes=[noisy], **common), 0.95)
    assert table["value"].tolist() == ["north", "(missing)"]


def test_a_persons_rows_are_capped_and_scale_the_noise(project):
    project.write({"who": ["a"] * 50 + list("bcdefghijk"), "ward": ["solo"] * 50 + ["north"] * 10})
    person = 'person = "who"\nmax_rows_per_person = 2'
    project.configure(UNDECLARED + '\n[attributes.who]\ntype = "category"', EXACT, data=person)
    with pytest.raises(InputError, match=r"whole table has 50.*--allow-undeclared"):
        project.publish()
    assert not project.store.ledger()
    snapshot = project.publish(allow_undeclared=True).snapshot
    assert [x.labels for x in snapshot.attributes] == [["north", "(missing or other)"]]
    assert snapshot.attributes[0].scale == pytest.approx(2 / 5000 / 0.9)
    assert (snapshot.cap, sum(snapshot.attributes[0].counts)) == (2, 12)
    assert snapshot.removed.share == pytest.approx(48 / 12, rel=0.2)


def test_where_noise_dominates_there_is_no_answer(project):
    project.write(visits(1))
    project.configure(DECLARED.replace("100]", "1000]").replace("= 4", "= 999"))
    assert project.publish(out=project.site).recommendations[0].verdict == "not-computable"


def test_noise_in_empty_cells_does_not_become_rows():
    codes = [str(i) for i in range(3000)]
    attributes = {"code": {"categories": codes}, "sex": {"categories": ["F", "M"]}}
    plan = SnapshotPlan.of(load_config({"attributes": attributes}))
    noise = np.random.default_rng(1).laplace(0, 14, 3001).round().astype(int)
    common = {"epsilon": 0.5, "delta": 0, "scale": 14}
    noisy = [
        NoisyCounts(attribute="code", labels=[], counts=noise + (np.arange(3001) < 2000), **common),
        NoisyCounts(attribute="sex", labels=[], counts=[1010, 995, -5], **common),
    ]
    found = estimate_marginals(plan.attributes, Snapshot(epsilon=1, delta=0, attributes=noisy))
    code, sex = found.attributes
    assert code.rows == sex.rows == found.profile.rows == pytest.approx(2000, abs=5)
    assert min(code.counts) == min(sex.counts) == 0
    assert code.unusable
    assert not sex.unusable


@pytest.mark.slow
def test_public_advice_on_adult_is_close_to_the_internal(tmp_path, monkeypatch):
    """Seeded noise of the same law stands in, so that this test cannot fail by chance."""
    noise = SimulatedNoise(np.random.default_rng(0))
    monkeypatch.setattr("dpreport.commands.build.SecureNoise", lambda: noise)
    monkeypatch.chdir(tmp_path)
    settings = tomllib.loads(ADULT.read_text(encoding="utf-8"))
    settings["data"] |= {"path": ADULT.parent / settings["data"]["path"], "open": False}
    config = {x: settings[x] for x in ("data", "attributes")}
    config["attributes"] = {
        name: {k: x for k, x in own.items() if k != "hierarchy"}
        for name, own in config["attributes"].items()
    }
    config["experiments"] = {"counts": {"kind": "counts"}}
    internal, public = (
        {x.attribute: x.guaranteed_epsilon for x in report.recommendations}
        for report in (
            build(config, out=None),
            build(config, out=None, audience="public", release="v1"),
        )
    )
    factors = [math.exp(abs(math.log(public[x] / internal[x]))) for x in internal]
    assert len(factors) == 14
    assert max(factors) <= 2
    assert sum(x <= 1.5 for x in factors) >= 12


def test_a_snapshot_keeps_under_a_written_ceiling(project):
    project.configure(DECLARED + "max_epsilon = 0.4")
    with pytest.raises(PolicyError, match=r"ward at ε = 0\.5, over its ceiling"):
        project.publish()
    assert project.store.ledger() == []
