"""A withdrawal in words: the facts for the operator's forecast of what it deletes, and for the annotator's receipt."""

import time
from dataclasses import dataclass
from pathlib import Path

from flead_common.study.settings import Settings
from flead_server.documents import render
from flead_server.events import timestamp
from flead_server.membership.ledger import Deletion, Withdrawal
from flead_server.membership.roster import Roster
from flead_server.monitoring.cautions import few_of
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import Identity
from flead_server.storage.opened_sums import read_sums
from flead_server.texts.demand import leavers
from flead_server.withdrawal.loss import Influence


def receipt_path(folder: StudyFolder, withdrawal: Withdrawal) -> Path:
    return folder.receipts / f"withdrawal-{withdrawal.number:04d}.txt"


def lost_rounds(loss: Deletion) -> str:
    first = loss.back_to + 1
    return f"round {first}" if first == loss.completed else f"rounds {first} to {loss.completed}"


@dataclass(frozen=True)
class AffectedSum:
    """What a withdrawal does to one opened sum that holds the withdrawn annotator's answers."""

    others: dict[str, int]
    """How many answers each other annotator has in the sum."""
    holders: list[str]
    why_lost: str
    """Why the whole sum must be deleted. Empty if the one upload can be subtracted, and the others kept."""


def _affected_sums(folder: StudyFolder, settings: Settings, name: str) -> list[AffectedSum]:
    sums = read_sums(folder)
    leaving = {name, *(each for _, each in leavers(folder, sums))}
    nodes = {other: each.node for other, each in Roster(folder.roster).with_kits().items() if other != name}
    return [
        AffectedSum(
            {other: own.answers for other, own in each.senders.items() if other not in leaving},
            [holder.name for holder in each.holders],
            each.why_lost(leaving, nodes, settings.fewest_in_a_sum),
        )
        for each in sums
        if name in each.senders
    ]


def _notice(template: str, settings: Settings, loss: Deletion, facts: dict[str, object]) -> str:
    shared = {
        "settings": settings,
        "loss": loss,
        "lost_rounds": lost_rounds(loss),
        "damaged_checkpoints": sum(name.startswith("damaged-") for name in loss.checkpoints),
        "stored_answers": sum(not name.endswith(".json") for name in loss.answers),
    }
    return render(f"withdrawal/{template}", shared | facts).strip() + "\n"


def receipt(folder: StudyFolder, settings: Settings, withdrawal: Withdrawal, loss: Deletion) -> str:
    """The text of the receipt for `withdrawal`, which has just deleted `loss`. It names no other annotator."""
    facts = {
        "study": Identity.read(folder).id,
        "withdrawal": withdrawal,
        "begun": timestamp(withdrawal.begun_at),
        "done": timestamp(time.time()),
        "sums": _affected_sums(folder, settings, withdrawal.name),
    }
    return _notice("receipt.txt", settings, loss, facts)


def forecast(folder: StudyFolder, settings: Settings, name: str) -> list[str]:
    """What withdrawing `name` would delete and cost, line by line. Nothing is changed."""
    influence, roster, now = Influence(folder, settings, name), Roster(folder.roster), settings.recorded()
    loss, sums = influence.loss(), _affected_sums(folder, settings, name)
    earlier = (record.training for number, record in influence.records.items() if number > loss.back_to)
    everyone, needed = roster.with_signups(), max(settings.min_annotators, settings.needed_updates)
    left = sum(each.is_invited and not each.is_helper and each.name != name for each in everyone.values())
    # A one-visit study that keeps a model waits for nobody.
    keeps_model = loss.sums is not None and (loss.back_to or any(not each.why_lost for each in sums))
    facts = {
        "name": name,
        "is_helper": everyone[name].is_helper,
        "sums": sums,
        # Why the retrained study may differ from one that the annotator never joined.
        "revoked": influence.revoked_contributors(loss.back_to),
        "changed_settings": sorted({key for then in earlier for key, value in then.items() if now.get(key) != value}),
        "unlogged_rounds": sum(number > loss.back_to for number in influence.unlogged),
        "left": left,
        "needed": needed,
        "must_wait": left < needed and not keeps_model,
        "few_of": few_of,
    }
    return _notice("forecast.txt", settings, loss, facts).splitlines()
