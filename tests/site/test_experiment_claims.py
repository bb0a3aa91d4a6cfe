"""What an experiment's page says in words agrees with its own figures."""

import re

import pandas as pd
import pytest

import dpreport
from dpreport.auditing.contest import Finding, Leaks
from dpreport.results import Evidence
from dpreport.site.audit import ATTACKS
from dpreport.site.rendering import environment, render
from tests.studies.test_people import CONFIG, smallest_classes, visits


def page(folder, frame, settings, **config):
    dpreport.build(frame, config=config | {"experiments": {"x": settings}}, out=folder / "site")
    text = (folder / "site/draft/experiments/x.html").read_text("utf-8")
    return " ".join(re.sub("<[^>]*>", "", text).split())


def test_a_protected_file_that_names_no_person_or_hides_every_row_is_not_called_the_best(tmp_path):
    frame = visits(60)
    made = frame.assign(age=frame.age // 10 * 10)
    files = {
        "bare.csv": made.drop(columns="patient"),
        "stars.csv": made.assign(age="*", sex="*", town="*"),
        "named.csv": made,
    }
    for name, table in files.items():
        table.to_csv(tmp_path / name, index=False)
    settings = {"kind": "disclosure", "protected": [tmp_path / x for x in files]}
    text = page(tmp_path, frame, settings, **CONFIG)
    alone = (smallest_classes(made, ["age", "sex", "town"]) == 1).sum()
    assert f"the best table tried (named.csv) leaves {alone} people alone" in text
    assert "It does not say whose each row is" in text


def test_the_values_page_opens_with_its_own_error(tmp_path):
    """Noise of scale 1 takes no row across the 25 years to the next bin."""
    frame = pd.DataFrame({"age": [25, 75, 75] * 100})
    age = {"type": "integer", "bounds": [0, 100], "bins": 2}
    settings = {"kind": "values", "epsilon": 100, "trials": 2}
    text = page(tmp_path, frame, settings, attributes={"age": age})
    assert "At ε = 100, 0% of the histogram of age ends up in the wrong bars" in text
    assert "blurred" not in text


@pytest.mark.parametrize(
    ("verdict", "said"),
    [
        ("no-evidence", "The most successful, copies, added a risk of 2.1%"),
        ("leak", "The most successful of those that show one, copies, added a risk of 0.2%"),
    ],
)
def test_the_synthetic_page_names_the_most_successful_attack_in_its_table(verdict, said):
    def finding(attack, value, verdict):
        figures = {"success": value, "baseline": 0, "value": value, "high": 0.05}
        about = {"measure": "copies", "columns": [], "control": "holdout", "tries": 1000}
        low = 0.001 * (verdict == "leak")
        return Finding(attack=attack, verdict=verdict, low=low, **figures, **about)

    found = [finding("exact", 0.002, verdict), finding("near", 0.021, "no-evidence")]
    macros = environment().get_template("audit/synthetic.html").module
    assert said in macros.measured({"attacked": {"leaks": Leaks(findings=found)}}, ATTACKS)


def test_the_evidence_page_never_rounds_a_guarantee_down():
    about = {"mechanism": "geometric", "share": "counts", "inputs": "", "samples": 9}
    found = Evidence(**about, guaranteed_epsilon=1, lower_bound=0.5, confidence=0.9)
    text = render("pages/evidence.html", report={"evidence": [found], "snapshot": None})
    assert '<td class="num">1</td>' in text
