import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geonudge.errors import InputError
from geonudge.study import Study, template
from geonudge.study.quantities import HECTARES, METRES, parse_quantity

BASE = "treatment: {ndvi: data/ndvi.tif}\ngoal: minimize\n"


@pytest.fixture
def load(tmp_path):
    def load_text(text, encoding="utf-8"):
        (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
        return Study.load(tmp_path / "study.yaml")

    return load_text


@pytest.mark.parametrize(
    ("text", "units", "expected"),
    [
        ("2e6", None, 2e6),
        ("1,200 acres", HECTARES, 485.6228),
        ("5 km²", HECTARES, 500),
        ("500ha", HECTARES, 500),
        ("2 KM", METRES, 2000),
        ("−0.05", None, -0.05),
    ],
)
def test_quantities(text, units, expected):
    assert parse_quantity(text, units) == pytest.approx(expected)


@given(st.floats(-1e12, 1e12))
def test_any_printed_number_reads_back(number):
    assert parse_quantity(repr(number)) == number


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_study_saved_on_windows(load, encoding):
    text = BASE + "budget: {share: 15%, total: 2e6, cost: 1e3}\n"
    windows = load(text.replace("/", "\\").replace("\n", "\r\n"), encoding)
    assert windows.model_dump() == load(text).model_dump()
    assert (windows.budget.share, windows.budget.total, windows.budget.cost) == (0.15, 2e6, 1000)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("budgt: {share: 0.1}", "unknown key 'budgt'. Did you mean 'budget'"),
        ("Seed: 1", "Did you mean 'seed'"),
        ("covariates: {x: {path: a.tif, categorial: true}}", "covariates.x: .*'categorical'"),
        ("goal: maximize", "line 3: the key 'goal' is given twice"),
        ("budget:\n\tshare: 0.1", "no tabs"),
        ('eligible: "data\\new.gpkg"', "forward slashes"),
        ('eligible: "C:\\Users\\a.gpkg"', "forward slashes"),
        ("budget: {share: 15}", "0.15 or 15%"),
        ("budget: {share: 0,15}", "comma inside braces"),
        ("budget: {area: 1,200 acres}", "comma inside braces"),
        ("budget:\n  share: 0,15", "decimal comma"),
        ("nudge: {choices: [-0,05, -0,1]}", "decimal comma"),
        ("budget: {area: 5 km}", "unknown unit 'km'"),
        ("budget: {area: -5}", "budget.area: .*greater than or equal to 0"),
        ("budget: {total: 5}", "needs `cost`"),
        ("nudge: {normal: .nan}", "not a finite number"),
        ("nudge: {normal: 2 km}", "no unit"),
        ("nudge: {normal: 1, choices: [1]}", "give one of"),
        ("nudge: {choices: [0]}", "every nudge is 0"),
        ("nudge: {choices: [1, 2], weights: [1]}", "1 weights for 2 choices"),
        ("nudge: {choices: [[1, 2]]}", "one entry for each of: ndvi"),
        ("nudge: {normal: 1, bounds: [1, 0]}", "lower end first"),
        (f"nudge: {{choices: {list(range(2000))}}}", "limit of 1,024"),
        ("zones: {path: a.gpkg, max_share: {a: 20}}", "zones.max_share.a: 20 is not a share"),
        ("outcome: {a: a.tif, b: b.tif}", "limit of 1"),
        ("covariates: {ndvi: a.tif}", "listed twice"),
        ("covariates: {x: {derive: ndvi, path: a.tif}}", "give `image`"),
        ("cluster: county", "only for studies with a `table`"),
        ("units: " + "[" * 2000 + "]" * 2000, "limit of 20 levels"),
        ("units: &a [*a, *a, *a]", "limit of 20 levels"),
        ("units: !!python/object/apply:print []", "constructor"),
        ("images: {a: {path: a, date: 2020-13-01}}", "impossible value"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_name_the_file_and_the_cause(load, line, cause):
    with pytest.raises(InputError, match=f"study.yaml.*{cause}"):
        load(BASE + line)


def test_files_that_are_no_study(load, tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        load(BASE + "# forêt\n", "cp1252")
    with pytest.raises(InputError, match="`goal` is required"):
        load("treatment: a.tif")
    with pytest.raises(InputError, match="no `key: value`"):
        load("")
    with pytest.raises(InputError, match="Cannot read"):
        Study.load(tmp_path / "missing.yaml")


def test_zone_names_stay_as_typed(load):
    study = load(BASE + "zones: {path: z.gpkg, max_area: {02134: 1 km2, NO: 5}}")
    assert study.zones.max_area == {"02134": 100, "NO": 5}


def test_nudges_of_several_treatments():
    nudge = {"choices": [{"b": 2}, [1, 3]], "bounds": {"a": [0, None]}}
    study = Study(treatment=["a.tif", "b.tif"], goal="Maximise", nudge=nudge)
    assert study.nudge.prior("ab").atoms(2).values.tolist() == [[0, 2], [1, 3]]
    assert study.nudge.limits("ab").tolist() == [[0, np.inf], [-np.inf, np.inf]]


def test_a_table_study_names_columns():
    keys = {"table": "a.csv", "treatment": "location", "outcome": "revenue", "goal": "maximize"}
    study = Study(**keys, nudge={"normal": "2 km"}, covariates=["a", {"column": "b", "tags": True}])
    assert (study.moves, study.nudge.normal, study.covariates["b"].tags) == (True, 2000, True)
    with pytest.raises(InputError, match="2 km or 2 m"):
        Study(**keys, nudge={"normal": 2})


def test_the_template_is_a_study_with_or_without_its_comments(load, tmp_path):
    study = pickle.loads(pickle.dumps(load(template())))
    assert (study.folder, study.position) == (tmp_path, False)
    options = template().partition("# To start from")[0]
    assert load(re.sub(r"(?m)^( *)# (?=\w+: )", r"\1", options)).projects.min_area == 2


def test_the_json_schema_accepts_what_people_type():
    jsonschema = pytest.importorskip("jsonschema")
    yaml = pytest.importorskip("yaml")
    schema = json.loads(json.dumps(Study.model_json_schema()))
    for path in (Path(__file__).parents[2] / "recipes").glob("*/*.yaml"):
        jsonschema.validate(
            yaml.load(json.dumps(yaml.safe_load(path.read_text()), default=str), yaml.SafeLoader),
            schema,
        )
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(BASE + "budgt: 1"), schema)
