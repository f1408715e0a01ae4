"""A program that was written against the released version keeps working."""

import json
import runpy
from pathlib import Path

import pytest

from tests.support.tiny import labelled

pytestmark = pytest.mark.slow
SURFACE = Path(__file__).with_name("surface.py")

PROGRAM = """
from pathlib import Path
import flead

options = flead.ReadOptions(annotator_column="who")
labels = flead.read(str(folder / "labels.csv"), options, labels=["good", "bad", "so-so"])
assert isinstance(labels, flead.Pooled) and not labels.warnings and not labels.is_anonymous
assert 0 < flead.stats(labels, pairs=True).krippendorff_alpha < 1

settings, hardware = {"model": str(model), "tuning": "head", "rounds": 1}, flead.Hardware(device="cpu", threads=1)
plan = flead.Plan(methods=["flead", "majority"], settings=settings, folds=2)
results = flead.compare(labels, plan, runs=folder / "runs", hardware=hardware)
assert isinstance(results, flead.Results) and flead.summary(results)["verdict"]
assert flead.write_report(results, folder / "report").is_file()
assert flead.simulate(labels, folder / "model", settings, hardware=hardware).round == 1
assert flead.audit(labels, settings, epsilons=[4.0], hardware=hardware).findings
assert flead.score(folder / "predictions.csv", labels).accuracy > 0.5
try:
    flead.get_data("no such set")
except flead.UserError as error:
    assert isinstance(error, flead.FleadError)
else:
    raise AssertionError
"""


@pytest.fixture(scope="module")
def then(released):
    return json.loads(released.python(SURFACE.read_text(encoding="utf-8")))


@pytest.fixture(scope="module")
def now():
    return runpy.run_path(str(SURFACE))["surface"]()


def test_every_released_name_takes_its_arguments_as_before(then, now):
    assert len(then["attributes"]) > 40 and set(then["attributes"]) <= set(now["attributes"])
    for name, old in then["callables"].items():
        new = now["callables"][name]
        by_position = [each for each in old if each[1] != "KEYWORD_ONLY"]
        assert [each[:2] for each in new[: len(by_position)]] == [each[:2] for each in by_position], name
        defaults = {parameter: default for parameter, _, default in new}
        for parameter, _, default in old:
            assert defaults.pop(parameter) == default or default == "required", (name, parameter)
        assert "required" not in defaults.values(), name


def test_every_released_command_takes_its_flags_as_before(then, now):
    assert len(then["flags"]) > 300
    for name, old in then["flags"].items():
        new = now["flags"][name]
        assert new["takes_value"] == old["takes_value"] and new["required"] <= old["required"], name
        assert new["choices"] is None or set(old["choices"]) <= set(new["choices"]), name
    commands = {name.split()[0] for name in then["flags"]}
    added = {
        name: new for name, new in now["flags"].items() if name.split()[0] in commands and name not in then["flags"]
    }
    assert not [name for name, new in added.items() if new["required"]]


def test_a_program_that_uses_every_released_name_runs(tiny_model, tmp_path):
    votes = [f"{who},{text},{label}" for who in ("ana", "bo", "cy") for text, label in labelled(40, who, dissent=0.2)]
    (tmp_path / "labels.csv").write_text("\n".join(["who,text,label", *votes]))
    (tmp_path / "predictions.csv").write_text("\n".join(["text,label", *map(",".join, labelled(40))]))
    exec(PROGRAM, {"folder": tmp_path, "model": tiny_model})
