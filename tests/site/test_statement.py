"""The methods paragraph, the registry's entry and the deployments shown for scale."""

import yaml

from dpreport.site.deployments import comparison
from dpreport.site.standing import Standing
from tests.release.project import Project, visits


def test_the_entry_and_the_paragraph_give_what_the_release_was_charged(tmp_path):
    project = Project(tmp_path)
    project.write(visits().assign(who=range(2000)))
    title = "Wards: #1 'draft'\u2028{x}"
    project.configure(
        more="[policy]\ntotal_epsilon = 10", data='person = "who"', top=f'title = "{title}"'
    )

    def entry():
        text = (project.site / "v1/registry.yaml").read_text(encoding="utf-8")
        return yaml.safe_load(text)["deployment"]

    report = project.build(out=project.site)
    assert entry()["privacy_loss"]["privacy_parameters"]["epsilon"] == 1
    assert {x.unit for x in comparison(Standing(report))} == {
        f"one {x}" for x in ("person", "user", "customer", "victim")
    }

    project.export("synthetic", epsilon=0.5, rows=10)
    project.export("counts", release="other", epsilon=3)
    project.render()
    assert entry()["privacy_loss"]["privacy_parameters"] == {"epsilon": 0.5, "delta": 1e-6}
    assert entry()["dp_variant"]["variant_name"] == "Approximate DP"
    assert entry()["basic"]["name"] == f"{title}, v1"
    # The keys that the registry's schema requires.
    assert set(entry()["administrative"]) == {"status", "registry_authors", "tier"}
    assert set(entry()["basic"]) == {
        *("name", "data_curators", "description", "intended_use"),
        *("data_product_type", "data_product_region", "publication_date"),
    }
    paragraph = (project.site / "v1/methods.txt").read_text(encoding="utf-8")
    assert "ε = 0.5 and δ = 0.000001 for adding or removing one person" in paragraph
    assert paragraph.strip() in (project.site / "v1/methods.html").read_text(encoding="utf-8")


def test_a_release_with_no_guarantee_states_none(tmp_path):
    project = Project(tmp_path)
    project.export("records", epsilon=1, mechanism="two-coin", allow_no_guarantee=True)
    project.build(out=project.site)
    assert not (project.site / "v1/registry.yaml").exists()
    assert "under the published" not in (project.site / "v1/methods.html").read_text("utf-8")
