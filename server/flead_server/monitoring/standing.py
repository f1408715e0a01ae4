"""Where each annotator stands, and the study as a whole. The page, the terminal and the metrics all go by this."""

from collections.abc import Sequence
from enum import StrEnum

from flead_common.protocol import REJECTIONS, Outcome, State
from flead_common.reading.phrases import counted
from flead_common.schema import spell_duration
from flead_server.status import AnnotatorStatus, Status


class Standing(StrEnum):
    """In the order in which an operator wants to see them."""

    STUCK = "stuck"
    """They have answered, but with nothing that counts."""
    ABSENT = "absent"
    WORKING = "working"
    DONE = "done"
    IDLE = "idle"


def standing(annotator: AnnotatorStatus) -> Standing:
    if annotator.answer:
        return Standing.DONE if annotator.answer.is_final else Standing.STUCK
    if annotator.in_round:
        return Standing.WORKING if annotator.online else Standing.ABSENT
    return Standing.IDLE


def grouped(status: Status) -> dict[Standing, list[AnnotatorStatus]]:
    groups: dict[Standing, list[AnnotatorStatus]] = {each: [] for each in Standing}
    for annotator in status.annotators:
        groups[standing(annotator)].append(annotator)
    return groups


def part(annotator: AnnotatorStatus) -> str:
    """What has become of their share of the round."""
    if annotator.answer:
        return ("dropped: " if annotator.answer in REJECTIONS else "") + annotator.answer.meaning
    return "awaited" if annotator.in_round else ""


def few_of(names: Sequence[str], most: int = 3) -> str:
    shown = [*names[: most - 1], f"{len(names) - most + 1} others"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def awaited(status: Status) -> str:
    """Whom the open round is waiting for, if anyone. Those who are stuck hold up only a round short of quorum."""
    groups = grouped(status)
    is_short = status.open_round is not None and status.open_round.updates < status.quorum
    parts = [(Standing.ABSENT, "offline"), (Standing.WORKING, "working"), *[(Standing.STUCK, "no update")] * is_short]
    found = [([annotator.name for annotator in groups[each]], why) for each, why in parts if groups[each]]
    if away := [each.name for each in status.annotators if each.answer == Outcome.READY and not each.online]:
        found.append((away, "ready but offline"))
    if sum(len(names) for names, _ in found) <= 3:
        return few_of([f"{name} ({why})" for names, why in found for name in names])
    total = counted(sum(len(names) for names, _ in found), "annotator")
    return f"{total} ({', '.join(f'{why}: {len(names)}' for names, why in found)})"


def headline(status: Status, now: float) -> str:
    coming = f"Round {status.round + 1}"
    match status.state:
        case State.TRAINING if whom := awaited(status):
            return f"{coming} is waiting for {whom}"
        case State.TRAINING if status.open_round and status.open_round.updates < status.quorum:
            return f"{coming} needs more annotators to reach its quorum"
        case State.TRAINING if any(each.answer == Outcome.READY for each in status.annotators):
            return f"{coming} is being summed securely"
        case State.TRAINING | State.AVERAGING:
            return f"{coming} is being averaged" if status.open_round else f"Round {status.round} is done"
        case State.WAITING_FOR_ANNOTATORS:
            verb = "is" if status.min_annotators == 1 else "are"
            return f"{coming} opens once {counted(status.min_annotators, 'annotator')} {verb} invited"
        case State.BETWEEN_ROUNDS:
            return f"{coming} opens in {spell_duration(max(0.0, (status.next_round_at or now) - now))}"
        case State.PAUSED:
            return "Paused: no round opens or closes until 'flead resume'"
        case State.SCORING:
            return "Annotators are scoring the final model"
        case State.FINISHED:
            return f"Finished after {counted(status.round, 'round')}: 'flead export' writes round {status.best_round}"
    return "Getting the model ready" if status.server_running else "The server is not running"
