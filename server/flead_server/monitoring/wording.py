"""A study's status in sentences, which the page and the terminal share."""

from collections.abc import Iterator

from flead_common.protocol.words import REJECTIONS, Outcome, State
from flead_common.study.schema import spell_duration
from flead_common.study.settings import FEWEST_IN_A_SUM
from flead_common.tables.phrases import counted
from flead_server.monitoring.cautions import few_of
from flead_server.monitoring.standings import Standing, SumStep
from flead_server.monitoring.status import AnnotatorStatus, OpenRoundStatus, Status

QUIET = 60.0
"""A frozen client keeps its connection for minutes. One that is well answers a ping three times in this long."""


def part(annotator: AnnotatorStatus) -> str:
    """What has become of their share of the round."""
    if annotator.standing == Standing.LABELLING:
        return Outcome.LABELLING.meaning
    if annotator.standing == Standing.EARLY:
        return "registered, and not yet in a sum"
    if annotator.answer == Outcome.MASKED and annotator.is_awaited:
        return "has uploaded, but the upload counts only once their client has taken its receipt"
    if annotator.answer:
        return ("dropped: " if annotator.answer in REJECTIONS else "") + annotator.answer.meaning
    return "" if annotator.standing == Standing.IDLE else "awaited"


def silence(annotator: AnnotatorStatus, now: float) -> str:
    """For those who are offline, or awaited."""
    if annotator.last_heard is None or (annotator.online and not annotator.is_awaited):
        return ""
    quiet = now - annotator.last_heard
    return f"last heard {spell_duration(quiet)} ago" if quiet >= QUIET else ""


def _holding_up(status: Status) -> dict[str, list[AnnotatorStatus]]:
    """By the reason. Those who are stuck hold up only a round that is short of its quorum, or a sum that lists them."""
    if status.held:
        return {}
    opened = status.open_round
    is_short = opened is not None and (opened.updates < status.quorum or opened.sum_step is not None)
    found = {
        "offline": status.having(Standing.ABSENT),
        "working": status.having(Standing.WORKING),
        "labelling": status.having(Standing.LABELLING),
        "no update": status.having(Standing.STUCK) if is_short else [],
        "ready but offline": [each for each in status.having(Standing.READY) if not each.online],
    }
    return {why: members for why, members in found.items() if members}


def awaited(status: Status) -> str:
    """Whom the open round or the final scoring is waiting for, if anyone."""
    found = _holding_up(status)
    named = [f"{each.name} ({why})" for why, members in found.items() for each in members]
    if len(named) <= 3:
        return few_of(named)
    reasons = ", ".join(f"{why}: {len(members)}" for why, members in found.items())
    return f"{counted(len(named), 'annotator')} ({reasons})"


def headline(status: Status, now: float) -> str:
    coming = f"Round {status.round + 1}"
    match status.state:
        case _ if status.held:
            return "Held: this folder seems to be a backup from before someone left"
        case State.TRAINING if whom := awaited(status):
            return f"{coming} is waiting for {whom}"
        case State.TRAINING if status.having(Standing.EARLY) and not status.having(Standing.DONE):
            return f"{coming} is waiting for enough annotators to begin its secure sum"
        case State.TRAINING if status.open_round and status.open_round.updates < status.quorum:
            return f"{coming} needs more annotators to reach its quorum"
        case State.TRAINING if status.having(Standing.READY):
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
        case State.SCORING if whom := awaited(status):
            return f"The scoring of the final model is waiting for {whom}"
        case State.SCORING:
            return "Annotators are scoring the final model"
        case State.FINISHED:
            return f"Finished after {counted(status.round, 'round')}: 'flead export' writes round {status.best_round}"
    return "Getting the model ready" if status.server_running else "The server is not running"


def _until_summed(status: Status, step: SumStep, left: float | None) -> str:
    when = "Past the deadline" if not left or left < 0 else f"In {spell_duration(left)}"
    if step == SumStep.REGISTERING:
        rule = "The secure sum begins when everyone has connected once, to register a key."
        without = f"{when}, it begins without the rest if {status.quorum} have."
    else:
        rule = "The secure sum opens only when everyone on its list has sent an update."
        without = f"{when}, it is given up if {status.quorum} have, and those must connect again for a new one."
    if sum(each.in_round for each in status.annotators) <= status.quorum:
        return f"{rule} The quorum needs them all, however long that takes."
    return f"{rule} {'There is no deadline, so it waits for as long as that takes.' if left is None else without}"


def _until(status: Status, now: float) -> str:
    opened = status.open_round
    if status.scoring and status.scoring.until:
        return f"The study finishes without them in {spell_duration(max(0.0, status.scoring.until - now))}."
    if not opened:
        return ""
    if opened.sum_step:
        return _until_summed(status, opened.sum_step, opened.deadline_at and opened.deadline_at - now)
    if (lacking := status.quorum - opened.updates) > 0:
        return f"The round cannot close before it has {counted(lacking, 'more update')}, however long that takes."
    if opened.deadline_at is None:
        return "The round has its quorum but no deadline, so it waits for as long as that takes."
    return f"The round closes without them in {spell_duration(max(0.0, opened.deadline_at - now))}."


def _going_on(status: Status, opened: OpenRoundStatus, without: set[str]) -> str:
    rest = sum(each.in_round and each.name not in without for each in status.annotators)
    changes = ["lower quorum"] * (rest < status.quorum) + ["set a deadline"] * (opened.deadline_at is None)
    if not (rest and changes):
        return ""
    revoke = "use 'flead revoke'" + " and invite others" * (rest < status.quorum)
    if status.privacy == "secure" and rest < FEWEST_IN_A_SUM:
        return f"To go on without them, {revoke}."
    return f"To go on without them, {' and '.join(changes)} in study.yaml and restart the server, or {revoke}."


def advice(status: Status, now: float) -> Iterator[str]:
    """Until when the study waits for those who hold it up, and what the operator can do about it."""
    return filter(None, _advice(status, now))


def _advice(status: Status, now: float) -> Iterator[str]:
    found = _holding_up(status)
    if not found or status.state not in (State.TRAINING, State.SCORING):
        return
    yield _until(status, now)
    if away := [each.name for why in ("offline", "ready but offline") for each in found.get(why, ())]:
        yield f"Ask {few_of(away)} to connect."
    if quiet := [each.name for each in found.get("working", ()) if silence(each, now)]:
        yield f"No word from {few_of(quiet)} for a while. If that lasts, ask them to restart their client."
    if labelling := [each.name for each in found.get("labelling", ())]:
        yield f"It goes on when {few_of(labelling)} {'say' if labelling[1:] else 'says'} that their share is done."
    if stuck := [each.name for each in found.get("no update", ())]:
        yield f"Ask {few_of(stuck)} what their client says."
    if status.scoring:
        yield "The model is trained, and 'flead export' works already."
    elif status.open_round and (missing := {*away, *quiet, *stuck, *labelling}):
        yield _going_on(status, status.open_round, missing)
