"""The manual's examples are valid, and its reference is complete."""

import re
from pathlib import Path

import pytest

from geonudge.data import limits
from geonudge.data.catalog import Entry, read_catalog
from geonudge.study import Study, actions, documents, layers, schema, tables
from geonudge.study.section import Section

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {
    name: (DOCS / f"{name}.md").read_text(encoding="utf-8")
    for name in ("study", "inputs", "conventions", "tables")
}
PLAIN = "treatment: t.tif\ngoal: maximize\n"


def examples():
    """Each example, after the page's last whole study, whose keys it adds to or replaces."""
    for name, page in PAGES.items():
        whole = PLAIN
        for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL), 1):
            whole = text if re.search(r"(?m)^goal:", text) else whole
            yield pytest.param(whole, text, id=f"{name} {number}")


@pytest.mark.parametrize(("whole", "text"), list(examples()))
def test_examples_are_valid(whole, text, tmp_path):
    (base := tmp_path / "whole.yaml").write_text(whole, encoding="utf-8")
    (example := tmp_path / "example.yaml").write_text(text, encoding="utf-8")
    keys = documents.read_document(example)
    if text.startswith("# data_catalog.yaml"):
        assert read_catalog(example).keys() == keys.keys()
    else:
        assert keys.keys() <= Study(**documents.read_document(base) | keys).model_fields_set


def test_every_key_is_documented():
    spans = re.findall(r"`([^`]+)`", re.sub(r"(?s)```.*?```", "", "".join(PAGES.values())))
    words = set(re.findall(r"\w+", " ".join(spans)))
    sections = [
        item
        for module in (schema, actions, layers, tables)
        for item in vars(module).values()
        if isinstance(item, type) and issubclass(item, Section)
    ]
    keys = {key for section in (*sections, Entry) for key in section.model_fields}
    assert sorted(keys - words) == []


def test_the_stated_limits_are_the_real_ones():
    stated = re.findall(r"\| ([\d,]+) \|", PAGES["study"].partition("## Limits")[2])
    real = [
        limit
        for module in (schema, actions, documents, limits)
        for name, limit in vars(module).items()
        if name.startswith("MAX_")
    ]
    outcomes = 1
    assert sorted(int(text.replace(",", "")) for text in stated) == sorted([outcomes, *real])
