"""`flead report`, before any label, after one visit and after rounds."""

import json
import re
from html import unescape

import pytest

import flead as api
from flead_client import wording
from flead_common.study.kit import Kit
from tests.server.monitoring.past import scored, with_rounds
from tests.support.processes import wait_until
from tests.support.served import texts

MILD, STERN = ("maud", "mirek", "mona"), ("sami", "sven", "suki")
MARKUP = "<script src='https://example.org/x.js'></script>"


@pytest.fixture
def report(flead, tmp_path):
    """The JSON and the page's text. Neither may have a path, and the page loads nothing."""

    def write(study, *unnamed):
        flead("report", study, "--out", out := tmp_path / "report")
        data, page = ((out / f"report.{kind}").read_text(encoding="utf-8") for kind in ("json", "html"))
        assert not [word for word in (str(tmp_path.parent), *unnamed) if re.search(rf"{word}\b", data + page)]
        assert not re.search(r"<(script|link|img)|url\(|None</td>", page)
        return json.loads(data), " ".join(unescape(re.sub("<[^>]+>", " ", page)).split())

    return write


def test_a_new_study_gives_the_terms_that_its_annotators_will_be_told(report, flead, tiny_model, tmp_path):
    (form := tmp_path / "form.md").write_text(f"Ethics number 42 {MARKUP}")
    settings = {"model": tiny_model, "tuning": "linear", "epsilon": 2, "open_sample": 5, "completion_code": "SESAME"}
    study = api.Study.create(tmp_path / "study", ["no", "yes"], texts=[*map(str, range(40))], consent=form, **settings)
    data, page = report(study.path, "SESAME")
    assert (data["methods"], data["privacy"]["epsilon"], data["design"]["texts"]) == (None, 2, 40)
    assert "Ethics sheet" in page and MARKUP in page and "worker id" not in page
    told = wording.promise(Kit.read(study.invite("maud", tmp_path / "maud.kit")))
    assert [line[:20] for line in told if line not in page] == ["Stays on this comput", "The keys are held by"]
    study.invite("hal", tmp_path / "hal.kit", helper=True)
    study.signup()
    assert "Your worker id" in report(study.path, "maud", "hal")[1]

    (tmp_path / "report" / "report.html").write_text("My own")
    assert "not a study's report" in flead("report", study.path, "--out", tmp_path / "report", status=2)
    assert "is a file" in flead("report", study.path, "--out", form, status=2)


def test_the_consent_form_and_the_guidelines_are_rendered_and_their_markup_stays_text(tiny_model, tmp_path):
    markdown = f"# Title\n\n- **Stop** at any time\n- [Write](https://example.org) ![map](map.png)\n\n{MARKUP}"
    (form := tmp_path / "form.md").write_text(markdown)
    given = {"texts": list("abcd"), "consent": form, "guidelines": form, "model": tiny_model}
    path = api.Study.create(tmp_path / "study", ["no", "yes"], **given).report(tmp_path / "report")
    page, data = (each.read_text(encoding="utf-8") for each in (path, path.with_suffix(".json")))
    for html in (">Title</h2>", "<li><strong>Stop</strong> at", "Write (https://example.org) [map]", "&lt;script src"):
        assert page.count(html) == 2
    assert not re.search(r"<(script|a|img)\b", page)
    assert [json.loads(data)[key][0]["text"] for key in ("consent_forms", "guidelines")] == [markdown] * 2


def test_rounds_are_reported_with_intervals_and_who_left(report, scripted_study):
    study = scripted_study(*MILD, "sami", labels="no,maybe,yes", rounds=3, privacy="plain")
    api.Study(study.folder.path).withdraw("sami")
    data, page = report(with_rounds(study, *map(scored, (1.1, 0.7, 0.6, 0.8))).folder.path, *MILD, "sami")
    assert [data["people"][key] for key in ("enrolled", "withdrawn", "revoked", "in_model")] == [4, 1, 0, 3]
    (quality,) = data["quality"]
    assert (data["design"]["exported_round"], quality["cross_entropy"], quality["is_held_out"]) == (2, 0.6, True)
    # 69 of 100 labels, which count as 33 items.
    assert "0.690 (95% interval 0.520 to 0.820)" in data["methods"]
    assert "also chose the round" in data["methods"]
    assert "No differential privacy is claimed" in page and "Canonne" not in page and "McMahan" in page


@pytest.mark.slow
def test_one_visit_is_reported_with_its_groups_and_its_card_agrees(report, one_visit, flead, tmp_path):
    served, rows = one_visit("alone", overlap=None, epsilon=20, open_sample=20), texts(120)
    served.operator.revoke("alone")
    served.study.invite(*MILD, group="mild").invite(*STERN, group="stern")
    served.add(rows)
    served.serve()
    served.send(rows, *MILD)
    served.send([row | {"label": row["label"].replace("so-so", "bad")} for row in rows], *STERN)
    wait_until(lambda: served.help() or served.study.status().state == "finished", served.study.status)
    data, page = report(path := served.study.folder.path, *MILD, *STERN, "hal")

    (agreement,), estimate = data["agreement"], data["quality"][-1]
    (low, high), alpha = agreement["alpha"]["interval"], served.study.status().agreement.krippendorff_alpha
    assert low < alpha == agreement["alpha"]["value"] < high
    assert (estimate["is_held_out"], estimate["accuracy"]["interval"]) == (False, None)
    assert "own estimate" not in data["methods"] and "(20, 1e-06)-differential privacy" in data["methods"]
    assert [(each["name"], each["senders"]) for each in data["groups"]["groups"]] == [("mild", 3), ("stern", 3)]
    assert data["groups"]["differences"][0]["text"] in page
    # The stern call every so-so text bad, and the two groups agree on what is good.
    assert data["groups"]["within_chance"] == ["good"] and "difference on good is within chance" in page
    assert "alone" not in data["methods"]

    assert "round" not in flead("export", path, tmp_path / "model").splitlines()[0].replace(str(tmp_path), "")
    card = (tmp_path / "model" / "README.md").read_text(encoding="utf-8")
    for words in (
        f"{alpha:.3f} (95% interval {low:.3f} to {high:.3f})",
        "to all annotators",
        "sentence-transformers torch",
    ):
        assert words in card
