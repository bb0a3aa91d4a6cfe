import json

import pytest

from dpreport.config import load_config
from dpreport.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "dpreport.toml"
        path.write_text(text, encoding=encoding)
        return load_config(path)

    return load


def test_paths_are_relative_to_the_file_and_never_resolved_into_a_release(load, tmp_path):
    config = load(
        'notes = "MARK.md"\n[data]\npath = "MARK.csv"\n[attributes.a]\nhierarchy = "MARK.txt"\n'
    )
    assert config.data.path == tmp_path / "MARK.csv"
    assert config.folder == tmp_path
    assert "MARK" not in json.dumps(config.resolved())


def test_a_data_file_gets_the_defaults(tmp_path):
    config = load_config(tmp_path / "people.csv")
    assert config.data.path == tmp_path / "people.csv"
    assert (config.policy.max_epsilon, config.policy.total_epsilon) == (3, 3)


def test_a_byte_order_mark_is_no_obstacle(load):
    assert load('title = "Café"', "utf-8-sig").title == "Café"


@pytest.mark.parametrize(
    ("grid", "points"),
    [
        ("2", [2]),
        ("[3, 1, 3]", [1, 3]),
        ("{ from = 0.1, to = 0.3, step = 0.1 }", [0.1, 0.2, 0.3]),
    ],
)
def test_the_three_forms_of_a_grid(load, grid, points):
    config = load(f'[experiments.e]\nkind = "counts"\nepsilon = {grid}')
    assert config.experiments["e"].epsilon == points


@pytest.mark.parametrize("epsilon", ["0", "-1", "nan", "inf", "true", '"1"'])
@pytest.mark.parametrize(
    "key",
    ["policy.max_epsilon", "policy.total_epsilon", "public.epsilon", "attributes.a.epsilon"],
)
def test_an_impossible_epsilon_names_its_key(load, key, epsilon):
    with pytest.raises(InputError, match=f"dpreport.toml, line 1: {key}: must be a number"):
        load(f"{key} = {epsilon}")


COUNTS = '[experiments.e]\nkind = "counts"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("titel = 1", 'unknown key titel. Did you mean "title"'),
        ("[attributes.a]\nbonds = [0, 1]", 'attributes.a.bonds. Did you mean "bounds"'),
        (COUNTS + "trails = 5", 'experiments.e.trails. Did you mean "trials"'),
        (COUNTS + "epsilon = [1, nan]", "experiments.e.epsilon: must be a number"),
        (COUNTS + "epsilon = { from = 1, to = 2 }", "a range is written"),
        (COUNTS + "epsilon = { from = 1, to = 2, step = 1e-12 }", "over 20,000 points"),
        (COUNTS + "trials = 1000000", "experiments.e.trials"),
        ('[experiments.e]\nkind = "count"', "experiments.e.kind must be counts"),
        ('[experiments.budget]\nkind = "counts"', "reserved"),
        ('[experiments.a-weights]\nkind = "counts"', "reserved"),
        ('[experiments."../x"]\nkind = "counts"', "letters, digits"),
        ("[policy]\ncounts = { misplace = 0.1 }", 'Did you mean "misplaced"'),
        ("[policy]\nrecords = { misplaced = 5 }", "write 5% as 0.05"),
        ("[attributes.a]\nbounds = [5, 1]", "must rise"),
        ("[attributes.a]\nbounds = [0, 9]\nbins = [1, 5, 9]", "must cover"),
        ("[attributes.a]\nbins = 0", "attributes.a.bins: must be"),
        ('[attributes.a]\nbins = [1, "x"]', 'attributes.a.bins: "x" is not a number'),
        ('[attributes.a]\ntype = "date"\nbounds = [0, 9]', "must be dates"),
        ('[attributes.a]\ncategories = ["x"]\nbounds = [0, 9]', "a category has no"),
        ("[attributes.a]\n[attributes.A]", "differ only in case"),
        ("[data]\nmax_rows_per_person = 2", "needs `person`"),
        ("policy = 3", "policy must be a table"),
        ("title = ", "not valid TOML"),
    ],
)
def test_a_mistake_names_its_key_and_remedy(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_missing_config_points_to_init(tmp_path):
    with pytest.raises(InputError, match="dpreport init"):
        load_config(tmp_path / "dpreport.toml")
