"""The study's state, as `flead status` and the model card tell it."""

import json
import re
import shutil
import time
from dataclasses import replace

import pytest

from flead_common.errors import UserError
from flead_common.protocol.codes import Outcome, State, group_id, message_id
from flead_common.scoring.sums import Sums
from flead_server.events import Events, Kind
from flead_server.export.model_card import ModelCard
from flead_server.membership.administration import revoke, set_paused
from flead_server.membership.ledger import store_request
from flead_server.membership.roster import Roster
from flead_server.monitoring.live import Live
from flead_server.monitoring.monitor import monitoring
from flead_server.monitoring.recent import recent_events
from flead_server.monitoring.saved import require_logged_checkpoints
from flead_server.monitoring.status import read_status
from flead_server.monitoring.wording import advice, headline, silence
from flead_server.server_state import Scoring, ServerState
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.spool import OpenRound, Spool
from tests.server.monitoring.past import scored, with_rounds, with_texts
from tests.server.monitoring.watching import page_url, request
from tests.support.processes import wait_until

NAMES = ("ana", "bo", "cy")
LABELS = ["no", "may|be", "yes"]


@pytest.fixture
def done(scripted_study):
    """Makes a study whose rounds had these cross-entropies, from round 0 on."""

    def make(*losses, members=None, names=NAMES, **settings):
        study = scripted_study(*names, **{"labels": LABELS, "rounds": len(losses) - 1} | settings)
        return with_rounds(study, *map(scored, losses), members=members)

    return make


def card(study):
    return ModelCard(study.store.newest_record(), "the last").markdown()


def test_status_and_the_card_set_the_model_beside_guessing(done, flead):
    study = done(1.1, 0.62, 0.6, members={1: 2})
    status = json.loads(flead("status", study.folder.path, "--json"))
    figures = [status["quality"][key] for key in ("round", "cross_entropy", "baseline_cross_entropy", "macro_f1")]
    assert figures == pytest.approx([2, 0.6, 0.898, 0.448], abs=5e-4)
    assert status["quality"]["recall"] == {"no": 0.9, "may|be": 0.5, "yes": 0}
    assert ([each["annotators"] for each in status["shaped_by"]], status["warnings"]) == ([2, 3], [])
    text = flead("status", study.folder.path)
    for words in ("0.600  (always guessing the label frequencies: 0.898)", "0.448", "0.000  yes (10)"):
        assert words in text
    for words in ("0.600, against 0.898", "is 0.448", r"| `may\|be` | 30 | 0.500 |", "| 1 | 0.620 | 0.690 | 100 | 2 |"):
        assert words in card(study)
    assert repr(study.status()) == (
        "Status(state='finished', round=2, rounds=2, annotators=3, cross_entropy=0.600, warnings=0)"
    )


@pytest.mark.parametrize(
    ("losses", "words"), [((1.1, 0.9, 0.9), "no better than"), ((1.1, 0.8, 0.6), "improving fast")]
)
def test_status_and_the_card_warn_of_a_poor_model(done, flead, losses, words):
    study = done(*losses)
    assert words in flead("status", study.folder.path)
    assert words in card(study)


def test_improving_is_no_concern_while_rounds_are_to_come(done):
    assert done(1.1, 0.8, 0.6, rounds=5).status().warnings == []


def test_scores_on_other_labels_are_marked_and_show_no_improvement(scripted_study, flead):
    study = scripted_study(*NAMES, labels=LABELS, rounds=2)
    with_rounds(study, scored(1.1), scored(0.8), scored(0.5, (90, 30, 10)))
    assert [point.same_labels for point in study.status().curve] == [False, True, False]
    text = flead("status", study.folder.path)
    assert ("130*" in text, "100*" in text, "improving" in text) == (True, False, False)


def test_it_says_whose_labels_the_exported_model_lacks_and_how_to_get_them(done, flead):
    study = done(1.1, 0.6, 0.7, names=(*NAMES, "di"), members={1: 2, 2: 3})
    assert [each.in_model for each in study.status().annotators] == [True, True, False, False]
    text = flead("status", study.folder.path)
    assert re.search("(?s)cy +offline +not in the model.*came before cy took part.*has no labels of di", text)


def test_a_round_that_closed_on_a_minority_is_remarked(done):
    study = done(1.1, 0.6, 0.6, 0.6, names="abcdef", members={1: 3, 2: 2})
    study.set(rounds=4)
    (warning,) = study.status().warnings
    assert warning.startswith("Round 2 (2 of 6) closed on a minority")
    for name in "ef":
        revoke(study.folder, name)
    assert study.status().warnings == []


@pytest.mark.parametrize("file", ["weights.safetensors", "record.json"])
def test_a_study_whose_last_checkpoint_is_cut_short_is_not_finished(done, file):
    study = done(1.1, 0.7, 0.6)
    assert study.status().state == State.FINISHED
    path = study.store.folder(2) / file
    path.write_bytes(path.read_bytes()[:-9])
    status = study.status()
    assert (status.state, status.round, status.best_round) == (State.STOPPED, 1, 1)
    assert re.search(r"round 2 .*damaged", status.warnings[0])
    study.store.resume(print)
    require_logged_checkpoints(study.folder)


def test_more_rounds_are_never_done_than_there_are(done, flead):
    study = done(1.1, 0.6, 0.6, 0.6)
    study.set(rounds=1)
    text = flead("status", study.folder.path)
    assert text.startswith("3 of 3 rounds done")
    assert re.search(r"rounds: 1\b.* 3 rounds", text)


@pytest.mark.parametrize(("gone", "again"), [("", 1), ("round-000002", 2)])
def test_checkpoints_that_the_audit_log_knows_may_not_vanish_in_silence(done, gone, again):
    study = done(1.1, 0.6, 0.6)
    shutil.rmtree(study.folder.checkpoints / gone)
    with pytest.raises(UserError, match=f"round 2 was completed.*again from round {again} .*checkpoints/lost-000002 "):
        require_logged_checkpoints(study.folder)
    assert re.search(r"round 2 .*checkpoints/lost-000002", study.status().warnings[0])
    (study.folder.checkpoints / "lost-000002").mkdir(parents=True)
    require_logged_checkpoints(study.folder)
    assert study.status().warnings == []


def test_rounds_that_a_withdrawal_erased_are_not_missed(done):
    study = done(1.1, 0.6, 0.6)
    study.store.erase(["round-000002"])
    AuditLog(study.folder.audit).note(Kind.WITHDRAWN, annotator="cy", withdrawal=1, round=1)
    assert study.status().warnings == []


def spooled(study, opened, **answers):
    spool = Spool(study.folder.spool)
    spool.path.mkdir(exist_ok=True)
    spool.save_round(opened)
    for name, outcome in answers.items():
        spool.file(message_id(opened.group, Roster(study.folder.roster).invited()[name].node), outcome).touch()


def in_round_one(study, now, **answers):
    """It opened ten minutes ago. Bo is online and has been silent since, and so has cy, who is offline."""
    group = group_id(1, study.store.open(0).hash, False)
    spooled(study, OpenRound(group, now - 600, NAMES, labelled_at=now - 600), **answers)
    live = Live(State.TRAINING, ("ana", "bo"), last_heard=dict.fromkeys(NAMES, now - 600))
    return read_status(study.folder, study.settings, live)


@pytest.mark.parametrize(
    ("settings", "until"),
    [
        ({"quorum": 3}, "The study does not go on by itself before it has 2 more updates."),
        ({"quorum": 1}, "The round has its quorum but no deadline, so it waits for as long as that takes."),
        ({"quorum": 1, "deadline": "1h"}, "The study goes on without them in 50 minutes."),
    ],
)
def test_it_says_who_holds_a_round_up_until_when_and_what_to_do(scripted_study, settings, until):
    now = int(time.time())
    status = in_round_one(scripted_study(*NAMES, **settings), now, ana=Outcome.UPDATE)
    assert headline(status, now) == "Round 1 is waiting for cy (offline) and bo (working)"
    assert list(advice(status, now)) == [
        until,
        "Ask cy to connect.",
        "No word from bo for a while. If that lasts, ask them to restart their client.",
        "To go on without bo and cy, use 'flead close'.",
    ]
    assert [silence(each, now) for each in status.annotators] == ["", *["last heard 10 minutes ago"] * 2]


def test_it_says_who_holds_the_final_scoring_up(done):
    study, now = done(1.1, 0.6), time.time()
    study.store.rewrite(replace(study.store.newest_record(), finished=False))
    spooled(study, OpenRound(group_id(1, study.store.open(1).hash, True), now, NAMES), ana="scores", bo="scores")
    status = read_status(study.folder, study.settings, Live(State.SCORING, scoring=Scoring(("cy",), now + 45)))
    assert headline(status, now) == "The scoring of the final model is waiting for cy (offline)"
    assert list(advice(status, now))[:2] == ["The study finishes without them in 45 seconds.", "Ask cy to connect."]


@pytest.mark.parametrize(("address", "is_said"), [("127.0.0.1:9", False), ("study.example.org:9", True)])
def test_only_a_public_server_says_that_it_passes_over_its_own_machine(scripted_study, address, is_said):
    status = in_round_one(scripted_study(*NAMES, privacy="secure", address=address), now := time.time())
    assert headline(status, now) == "Round 1 is waiting for two annotators to connect and hold a key"
    assert ("machine" in " ".join(advice(status, now))) == is_said


def test_a_key_holder_who_is_named_but_not_invited_is_not_asked_to_connect(scripted_study):
    status = in_round_one(scripted_study(*NAMES, privacy="secure", holders="ana,boo"), now := time.time())
    assert list(advice(status, now))[1:] == ["Invite boo, or correct holders in study.yaml."]


def test_label_sets_have_a_micro_f1_and_a_guess_for_each_label(scripted_study, flead):
    study = scripted_study(*NAMES, labels=["racist", "sexist"], task="multi_label", rounds=1)
    with_rounds(study, *[Sums(100, 70, 30.0, (), (50, 10), (40, 20), (40, 5))] * 2)
    # The entropies of 0.5 and 0.1 are 0.693 and 0.325, and micro-F1 is 2 * 45 / 120.
    assert study.status().curve[-1].baseline_cross_entropy == pytest.approx(0.509, abs=5e-4)
    for text in (flead("status", study.folder.path), card(study)):
        assert re.search(r"(?s)0\.300.*0\.509.*micro-F1\D+0\.750.*sets that are wholly right", text)


def test_a_scale_keeps_its_order_and_has_mean_ratings(done, flead):
    study = done(1.1, 0.6, labels=["0", "1", "5"], ordered=True)
    text = flead("status", study.folder.path)
    assert "mean rating    0.25   (the annotators': 0.80)" in text
    assert re.findall(r"recall +\S+ +(\d)", text) == ["0", "1", "5"]
    assert "average 0.25, and the annotators' 0.80" in card(study)


def test_a_study_with_rounds_to_come_is_not_finished_whatever_its_server_last_said(done):
    study = done(1.1, 0.6, rounds=2)
    assert read_status(study.folder, study.settings, Live(State.FINISHED)).state == State.STARTING


def test_shares_that_are_too_small_to_train_on_are_warned_of(scripted_study):
    study = with_texts(
        scripted_study(*NAMES, labels=["no", "yes"], has_texts=True, tuning="lora", min_labels=9), *"abcd"
    )
    assert " 9 labels" in study.status().warnings[0]


def test_it_goes_by_the_settings_that_the_server_has_loaded_and_names_the_others(scripted_study, flead):
    study = scripted_study(*NAMES, deadline="1h")
    server = study.server()
    wait_until(lambda: (status := study.status()).open_round and status.monitor)
    study.scripted("ana").answer(1)
    wait_until(lambda: study.status().open_round.deadline_at)
    study.set(deadline="2d", quorum=3, rounds=9)
    status = study.status()
    assert (status.quorum, status.rounds) == (2, 9)
    assert status.open_round.deadline_at == pytest.approx(time.time() + 3600, abs=600)
    (warning,) = status.warnings
    assert "to quorum and deadline in study.yaml" in warning
    wait_until(lambda: json.loads(request(page_url(server) + "status.json").text)["warnings"] == [warning])
    server.kill()
    assert (study.status().quorum, study.status().warnings) == (3, [])


def test_someone_who_asked_to_leave_is_not_asked_to_connect(scripted_study):
    study, now = scripted_study(*NAMES, quorum=1), time.time()
    status = in_round_one(study, now, ana=Outcome.UPDATE, bo=Outcome.UPDATE)
    assert "Ask cy to connect." in advice(status, now)
    store_request(study.folder, "cy", Roster(study.folder.roster).invited()["cy"].node)
    status = in_round_one(study, now)
    assert headline(status, now) == "Round 1 is waiting for cy (asked to leave)"
    assert list(advice(status, now))[1:] == ["To go on without cy, who asked to leave, use 'flead withdraw'."]


@pytest.mark.parametrize(
    ("staying", "why"),
    [
        ({}, []),
        (
            {"stay": True},
            ["The server stays up because it was started with --stay. Stop it when you no longer need that."],
        ),
        (
            {"unfetched": ("bo",)},
            ["The server stays up so that bo can fetch the model. Stop it when you no longer need that."],
        ),
    ],
)
def test_it_says_why_the_server_of_a_finished_study_stays_up(done, staying, why):
    study = done(1.1, 0.6)
    assert list(advice(read_status(study.folder, study.settings, Live(State.FINISHED, **staying)), 0)) == why


def test_a_study_that_was_paused_in_its_final_scoring_is_not_finished_when_its_server_stops(done):
    study = done(1.1, 0.6)
    study.store.rewrite(replace(study.store.newest_record(), finished=False))
    set_paused(study.folder, True)
    assert study.status().state == State.STOPPED


def test_warnings_keep_their_place_among_events_and_outlast_the_server(scripted_study):
    study, events = scripted_study(*NAMES), Events()
    with monitoring(study.folder, study.settings, ServerState(events), events):
        events.listen(AuditLog(study.folder.audit).record)
        events.emit(Kind.STARTED)
        events.warn("Too {few}.")
        events.emit(Kind.FINISHED, round=1)
    recent = recent_events(study.folder, None, 3)
    assert [each.text for each in recent] == ["The study finished.", "Too {few}.", "The server started."]
    assert [each.is_problem for each in recent] == [False, True, False]


def test_the_card_of_an_unscored_round_does_not_give_the_starting_models_scores(done):
    record = done(1.1, 0.6).store.newest_record()
    unscored = replace(record, curve=record.curve[:1])
    assert ["Recall" in ModelCard(each, "the last").markdown() for each in (record, unscored)] == [True, False]
