"""Gives a study rounds that are already done, or texts, with the figures that a test chooses."""

from dataclasses import asdict, replace

from flead_common.scoring.sums import Sums
from flead_common.tables import Item
from flead_common.texts.calls import ProgressReport
from flead_common.weights import spans
from flead_server.events import Kind
from flead_server.membership.roster import Roster
from flead_server.storage import stored
from flead_server.storage.audit_log import AuditLog
from flead_server.storage.history import CurvePoint
from flead_server.texts.assignments import current_plan
from flead_server.texts.files import TextFiles, write_batch, write_reports
from flead_server.texts.open_sample import OpenPredictions, OpenTotals, write_totals

GIVEN = (60, 30, 10)
"""Always guessing these frequencies has a cross-entropy of 0.898."""


def scored(cross_entropy, given=GIVEN):
    """Recall is 0.9, 0.5 and 0, and macro-F1 is (108 / 135 + 30 / 55 + 0) / 3 = 0.448."""
    return Sums(sum(given), 69, cross_entropy * sum(given), (), given, (75, sum(given) - 75, 0), (54, 15, 0))


def with_rounds(study, *scores, members=None):
    """`scores` are those of round 0 and each round after it. `members` has, by round, how many of the invited came."""
    names, log = list(Roster(study.folder.roster).invited()), AuditLog(study.folder.audit)
    curve = [CurvePoint(number, sums, len(names), str(sums.labels)) for number, sums in enumerate(scores)]
    last = study.store.open(0)
    for number in range(1, len(scores)):
        came, is_last = tuple(names[: (members or {}).get(number)]), number == len(scores) - 1
        record = replace(last.record, round=number, members=came, earlier_sizes=last.record.sizes)
        record = replace(record, first_rounds={**dict.fromkeys(came, number), **record.first_rounds})
        record = replace(record, curve=tuple(curve[: number + is_last]), finished=number == study.settings.rounds)
        blocks = ({"weights": last.weights.block(span) + 1} for span in spans(last.weights.layout))
        last = study.store.commit(record, last.weights.layout, blocks)
        log.note(Kind.ROUND_OPENED, round=number, members=names)
        log.note(Kind.ROUND_CLOSED, round=number, members=came, checkpoint=last.hash, seconds=1.0)
    return study


def with_texts(study, *texts):
    """The first three go to everyone, and their votes are summed. Ana has labelled two items, and bo is done."""
    files = TextFiles(study.folder)
    with files.locked():
        write_batch(files, study.settings.task, [Item(None, (text,)) for text in texts])
    plan = current_plan(files, study.settings)
    done = ProgressReport(labelled=len(texts), done_with=plan.assignments["bo"].edition)
    write_reports(files, {"ana": ProgressReport(labelled=2), "bo": done})
    write_totals(files, study.settings, OpenTotals(3, [0, 1, 2], [[3, 0, 0], [1, 1, 1], [0, 3, 0]]))
    probabilities = {0: [0.8, 0.2], 1: [0.8, 0.2], 2: [0.2, 0.8]}
    model = OpenPredictions(0, study.store.open(0).hash, probabilities, {0: "no", 1: "no", 2: "yes"})
    stored.store(files.predictions, asdict(model))
    return study
