"""The page's server, asked as its script asks."""

import io
import re
import shutil
import socket

import openpyxl
import pytest

from flead_client.events import Connected, Delivered, KeyHolders, Need, NextStep, Offline, Working
from flead_client.page import status as page_status
from flead_client.page.background import Failed, Stopped
from flead_client.page.final_model import FinalModel
from flead_client.page.folder import LabelFolder
from flead_client.state import StateFolder
from flead_client.wording import moment
from flead_common.page.consent import UNMASKED, WITHDRAWAL
from flead_common.protocol.frames import Farewell
from tests.support.page import Requests, give_share

TEXTS = ["=1+1", "Straße nach Köln", "مرحبا بالعالم", "ＦＵＬＬ width", "the last one"]


def test_only_its_own_page_is_answered(page):
    own = page(TEXTS)
    port = own.origin.rpartition(":")[2]
    answer = b'{"changes": [["%s", {"kind": "label", "labels": ["no"]}]]}' % own.ids()[0].encode()
    refused = [
        Requests(f"{own.origin}/").raw(""),
        Requests(f"{own.address[:-2]}/").raw("state"),
        Requests(f"{own.origin}/%C3%A9/").raw("state"),
        own.raw("state", Host=f"site.example:{port}"),
        own.raw("state", Origin="http://site.example"),
        own.raw("answers", answer),
        own.raw("answers", answer, Origin="null"),
        own.raw("answers", answer, Origin="http://127.0.0.1:1"),
    ]
    assert [status for status, _, _ in refused] == [403] * len(refused)
    assert own.raw("leave")[0] == 405
    assert own.answers() == [None] * 5
    status, headers, _ = own.raw("", Host=f"localhost:{port}")
    assert status == 200 and headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert page().address.split("/")[3] != own.address.split("/")[3]


def test_it_listens_on_loopback_alone(page):
    import psutil

    port = int(page(TEXTS).origin.rpartition(":")[2])
    listening = [each for each in psutil.Process().net_connections() if each.laddr.port == port and not each.raddr]
    assert [(each.family, each.laddr.ip) for each in listening] == [(socket.AF_INET, "127.0.0.1")]


def test_consent_comes_first_and_is_asked_again_when_the_terms_change(page):
    own = page(TEXTS, agree=False)
    assert own.get("state")["phase"] == "consent" and own.raw("items")[0] == 400
    own.post("consent")
    own.label("yes")
    assert page(agree=False).get("state")["phase"] == "joined"
    changed = page(agree=False, terms={"label_epsilon": 2.0})
    assert changed.get("state")["phase"] == "consent"
    changed.post("consent")
    assert changed.answers()[0] == "yes"


def test_an_item_is_shown_again_if_a_new_kit_lacks_its_label(page):
    own = page(TEXTS[:2])
    own.label("yes", "no")
    own.post("finish")
    changed = page(terms={"labels": ("no", "often")})
    assert changed.answers() == [None, "no"] and not changed.get("state")["is_finished"]


def test_the_final_model_is_compared_with_ones_own_labels_furthest_first(page, monkeypatch):
    own = page(TEXTS, terms={"task": "multi_label", "labels": ("b", "a")})
    keys = own.ids()
    own.label(["a", "b"], [], ["b"], ["a"])
    guesses = [("a;b", [0.9, 0.9]), ("a", [0.2, 0.6]), ("none", [0.1, 0.3]), ("a", [0.1, 0.8]), ("a", [0.1, 0.8])]
    monkeypatch.setattr(FinalModel, "guesses", lambda _: dict(zip(keys, guesses, strict=True)))
    reply = own.get("differences")
    found = [(keys.index(item["id"]) + 1, item["guess"], round(item["probability"], 2)) for item in reply["items"]]
    assert (reply["compared"], found) == (4, [(3, [], 0.63), (2, ["a"], 0.48)])


def test_finishing_holds_until_new_items_come(page, kit, tmp_path):
    own = page(TEXTS)
    own.label("yes")
    own.post("finish")
    assert own.answers() == ["yes", *["skipped"] * 4]
    own.answer(1, "no")
    own = page()
    assert own.get("state")["is_finished"]
    give_share(kit, tmp_path, [*TEXTS, "a second batch"], edition=2)
    assert own.get("state")["headline"] == "You have items to label"
    own.label("no")
    assert own.get("state")["headline"] == "Say when you have finished"


def test_losing_the_state_folder_loses_no_label(page, kit, tmp_path):
    page(TEXTS).label("yes", "no")
    shutil.rmtree(StateFolder(kit, tmp_path).path)
    assert page(TEXTS[::-1]).answers() == [None, None, None, "no", "yes"]


@pytest.mark.parametrize(
    "answer",
    [{}, {"kind": 1, "labels": []}, *({"kind": "label", "labels": each} for each in (["maybe"], [], ["no", "yes"]))],
)
def test_an_answer_that_is_none_of_the_studys_is_refused_with_those_beside_it(page, answer):
    own = page(TEXTS)
    changes = zip(own.ids(), [{"kind": "unsure", "labels": []}, answer], strict=False)
    assert "Reload" in own.post("answers", 400, changes=list(changes))
    assert own.answers() == [None] * 5


def test_a_spreadsheet_goes_out_and_comes_back(page):
    own = page(TEXTS, guidelines="Be kind.")
    own.label("yes", "unsure", "skipped", "no")
    book = openpyxl.load_workbook(io.BytesIO(own.raw("labels.xlsx")[2]))
    sheet = book["Items"]
    rows = [tuple(cell.value for cell in row) for row in sheet.iter_rows(min_row=2)]
    assert rows == list(zip(TEXTS, ["yes", "unsure", None, "no", None], strict=True))
    assert sheet["A2"].data_type == "s"
    sheet["B2"], sheet["B4"], sheet["B5"] = "No", "yes", None
    sheet.append(["not in the share", "yes"])
    book.save(edited := io.BytesIO())
    told = own.read_sheet("mine.xlsx", edited.getvalue())["text"]
    assert re.findall(r"\d+", told) == ["3", "1", "1"], "labels, those that the page has, and rows left out"
    assert own.answers() == ["yes", "unsure", "skipped", "no", None]
    own.upload("mine.xlsx", edited.getvalue())
    assert own.answers() == ["no", "unsure", "yes", "no", None]
    own.answer(2, "no")
    own = page()
    own.upload("mine.xlsx", edited.getvalue())
    assert own.answers() == ["no", "unsure", "no", "no", None]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"text,label\nthe last one,yes\n=1+1,perhaps\n", "'perhaps' is not a label"),
        (b"text,label\nthe last one,yes\n=1+1,yess\n", "the nearest is 'yes'"),
        (b"text,a,b\nthe last one,yes,no\n=1+1,no,no\n", "'a'"),
        (b"text,label\nother,yes\n", "no label"),
        (b"", ""),
    ],
)
def test_a_bad_spreadsheet_is_named_with_no_word_of_flags_and_changes_nothing(page, tmp_path, data, words):
    own = page(TEXTS)
    told = own.read_sheet("my sheet.csv", data, 400)
    assert told.count("my sheet.csv") == 1 and words in told and str(tmp_path) not in told
    assert "--" not in told and "Save as a spreadsheet" in told
    assert own.answers() == [None] * 5


def test_a_delivery_is_remembered_though_the_terminal_is_closed(page, tell, tmp_path):
    page(TEXTS).post("finish")
    (folder,) = LabelFolder.all_in(tmp_path)
    for event in (Delivered("The server has your update."), NextStep("Come back on Monday.", Need.RETURN)):
        tell(event)
        assert folder.enrolment().last_step == event.text


@pytest.mark.parametrize("is_withdrawn", [False, True])
def test_one_who_joins_again_is_told_of_a_pending_withdrawal(page, monkeypatch, is_withdrawn):
    monkeypatch.setattr(page_status, "ask_to_leave", lambda *_: Farewell(is_withdrawn))
    own = page(TEXTS)
    own.label("yes")
    own.post("leave")
    own.wait_for(lambda state: state["headline"] == "You have left the study")
    state = page(agree=False).get("state")
    assert state["phase"] == "consent" and ("asked to leave" in state["notice"]) != is_withdrawn
    assert page(TEXTS).answers() == [None] * 5


def test_it_says_whether_ones_part_is_done(page, tell):
    own = page(TEXTS)
    tell(NextStep("Go on labelling.", Need.LABELS, 4e9))
    assert moment(4e9) in own.get("state")["detail"]
    assert own.post("finish")["headline"] == "Keep FLEAD open for now"
    for event, headline in [
        (Offline("Nothing is listening."), "Waiting for the study's server"),
        (NextStep("Come back on Monday.", Need.RETURN), "You can close FLEAD, and are needed again later"),
        (Connected(""), "You can close FLEAD, and are needed again later"),
        (Failed("The model cannot be downloaded."), "Your computer cannot go on"),
        (Working("Training."), "Keep FLEAD open for now"),
        (NextStep("That was your last update.", Need.NOTHING), "Your part is done"),
        (Stopped("The operator has revoked this kit."), "FLEAD is cut off from the study"),
    ]:
        tell(event)
        assert own.get("state")["headline"] == headline
    own = page()
    tell(Offline("Nothing is listening."))
    assert "Last time: That was your last update." in own.get("state")["detail"]


def test_a_round_is_said_to_wait_only_while_it_does(page, tell):
    own = page(TEXTS[:1])
    own.label("yes")
    for step, waits in [
        (NextStep("Go on labelling.", Need.LABELS), True),
        (NextStep("Go on labelling.", Need.LABELS, 4e9), True),
        (NextStep("Go on labelling.", Need.LABELS, 1e9), False),
        (NextStep("Round 1 of 2 is going on without you.", Need.RETURN), False),
        (NextStep("The study is over. Your labels are not in the model.", Need.ENDED), False),
    ]:
        tell(step)
        assert ("waits for you" in own.get("state")["detail"]) == waits
    assert own.get("state")["detail"] == step.text


def test_someone_who_was_done_is_not_once_they_are_given_a_key(page, tell):
    own = page(TEXTS)
    own.post("finish")
    tell(KeyHolders("", ("bo", "cy")))
    tell(NextStep("That was your last update.", Need.NOTHING))
    tell(KeyHolders("", ("bo", "di")))
    assert own.get("state")["headline"] == "Your part is done"
    tell(KeyHolders("", ("ana", "bo")))
    assert own.get("state")["headline"] == "Keep FLEAD open for now"


def test_the_consent_to_one_visit_states_its_bound_and_has_no_word_of_rounds(page):
    def words(**terms):
        return str(page(["a"], terms={"one_visit": True, **terms}, agree=False).get("terms"))

    secure, plain = words(epsilon=1.0, delta=1e-5), words(privacy="plain")
    assert "73.2%" in secure and "1 in 100,000" in secure
    assert "overall leaning" in secure and WITHDRAWAL in secure
    assert UNMASKED in plain and "epsilon" not in plain
    for text in (secure, plain):
        assert not re.search(r"\bround|held.out|update|downloads a model", text)


def test_in_one_visit_a_new_answer_is_kept_back_until_one_has_finished_again(page):
    own = page(["a", "b"], terms={"one_visit": True})
    own.label("yes")
    own.post("finish")
    own.answer(0, "no")
    assert own.get("state")["is_finished"]
    own.answer(1, "no")
    assert own.get("state")["headline"] == "Say when you have finished"


def test_a_plain_study_has_no_word_of_keys(page):
    own = page(TEXTS, terms={"privacy": "plain"})
    assert not re.search(r"\bkeys?\b", str(own.get("terms"))) and not own.get("state")["holders"]


def test_leaving_offline_erases_at_once_and_keeps_trying_in_later_runs(page, tmp_path):
    own = page(TEXTS)
    own.label("yes")
    own.post("shortcut")
    own.raw("labels.xlsx")
    own.post("leave")
    kept = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert kept == {"annotator.kit", "enrolment.json", "open.html", "page.address", "page.lock"}
    own = page()
    assert own.wait_for(lambda state: "not arrived" in state["headline"])["phase"] == "left"
    assert own.raw("items")[0] == 400
