import csv
import json
import re
from dataclasses import replace

import pytest

from flead_lab.evaluation.results import Results
from flead_lab.evaluation.summary import summary
from flead_lab.report import terminal_lines, write_report
from tests.support import made_up
from tests.support.page import chromium

NAMES = ("<b>x</b>", "<img src=x onerror=alert(1)>", "W" * 90, "=1+1")


@pytest.fixture(scope="module")
def results():
    corpus, chances = made_up.corpus(items=120, people=4, names=NAMES)
    changes = [{"variant": "rank=4"}, {"variant": "rank=8"}, {"variant": "rank=4", "annotators": NAMES[1:]}]
    runs = [
        run
        for change in changes
        for method, noise in {"flead": 0.2, "majority": 3, "soft": 0.3}.items()
        for run in made_up.runs(method, chances, noise, **change)
    ]
    return Results(name="<i>50%_of & more</i>", corpus=corpus, runs=runs, settings={"model": "<u>m</u>"})


@pytest.fixture(scope="module")
def folder(results, tmp_path_factory):
    return write_report(results, tmp_path_factory.mktemp("report")).parent


def test_every_file_has_the_same_figures(results, folder):
    found = json.loads((folder / "results.json").read_text())
    assert found == summary(results)
    mean = found["methods"]["flead"]["cross_entropy"]["mean"]
    rows = list(csv.DictReader((folder / "results.csv").read_text("utf-8-sig").splitlines()))
    own = [row for row in rows if (row["method"], row["metric"]) == ("flead", "cross_entropy")]
    assert (len(own), float(own[0]["mean"]), own[0]["outcome"]) == (3, mean, "better")
    texts = [(folder / name).read_text("utf-8") for name in ("report.html", "results.tex")]
    assert all(f"{mean:.3f}" in text for text in [*texts, "\n".join(terminal_lines(found))])
    assert r"50\%\_of \& more" in texts[1]


def test_only_its_own_files_are_replaced(tmp_path):
    (tmp_path / "runs").mkdir()
    for noises in ({"flead": 1, "majority": 1}, {"soft": 1}):
        page = write_report(made_up.results(noises, items=20), tmp_path)
    assert "There is no verdict" in page.read_text("utf-8")
    written = {"report.html", "results.json", "results.csv", "results.tex", "mistakes.json"}
    assert {path.name for path in tmp_path.iterdir()} == {*written, "runs"}


@pytest.mark.parametrize(
    "about", [{"items": 2, "people": 1}, {"items": 9, "per_item": 1}, {"items": 2000, "people": 800, "per_item": 5}]
)
def test_a_page_from_one_annotator_to_a_crowd_is_small_and_has_only_numbers(tmp_path, about):
    made = made_up.results({"flead": 1, "majority": 1}, **about)
    page = write_report(replace(made, runs=[replace(run, curve=run.curve[:1]) for run in made.runs]), tmp_path)
    assert page.stat().st_size < 400_000
    assert not re.search(r"\b(nan|inf|None)\b", page.read_text("utf-8"))


def test_in_a_browser_names_stay_text_nothing_is_fetched_and_a_phone_fits(folder, tmp_path):
    with chromium() as browser:
        page, asked = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address := (folder / "report.html").as_uri())
        assert page.locator("#verdict").inner_text().startswith("FLEAD beats")
        assert page.locator(".matrix tbody th").all_inner_texts() == [f"{n}. {name}" for n, name in enumerate(NAMES, 1)]
        assert page.locator("b, i, u, img, script").count() == 0
        assert {"Sweep", "Learning curves", "Gain against agreement"} <= set(page.locator("h2").all_inner_texts())
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert asked == [address]
