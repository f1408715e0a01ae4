"""A study's status in sentences, which the page and the terminal share."""

from collections.abc import Iterator

from flead_common.protocol.codes import REJECTIONS, Outcome, State
from flead_common.study.schema import spell_duration
from flead_common.study.settings import FEWEST_IN_A_SUM, MOST_HOLDERS
from flead_common.tables.phrases import counted
from flead_server.monitoring.cautions import few_of
from flead_server.monitoring.standings import AnnotatorStatus, GroupStatus, HolderStatus, Standing, SumStep, VisitStatus
from flead_server.monitoring.status import OpenRoundStatus, Status, Staying

QUIET = 60.0
"""A frozen client keeps its connection for minutes. One that is well answers a ping three times in this long."""
_HOLDS_A_KEY = "holds a key"
_LEAVES, _NEVER_CONNECTED, _LINK_UNUSED = "asked to leave", "never connected", "link not used"


def _activity_in_visit(annotator: AnnotatorStatus, visit: VisitStatus) -> str:
    if annotator.left_out:
        return f"left out: {annotator.left_out}"
    if annotator.joined_by == "signup" and not annotator.labelled:
        return "signed up, and has not sent"
    if annotator.name in visit.waiting:
        return f"sent{' late' * (not visit.is_by_group)}, and waits for {counted(visit.lacking, 'more annotator')}"
    if annotator.standing == Standing.DONE:
        return "has sent"
    if annotator.standing == Standing.EARLY and visit.reading:
        return "can send once the server has read the texts"
    if annotator.name in visit.lost:
        return "had answers in a sum that was deleted"
    if annotator.answer == Outcome.NO_LABELS and annotator.standing != Standing.LABELLING:
        return "has nothing new to send" if annotator.in_model else "has no answers to send"
    return ""


def activity(annotator: AnnotatorStatus, visit: VisitStatus | None = None) -> str:
    """What the annotator is doing in the open round, or what became of their answer."""
    if annotator.asked_to_leave and not annotator.left_out:
        return _LEAVES
    if not annotator.has_started:
        return "has not connected yet" if annotator.joined_by == "kit" else "has not used their link yet"
    if visit and (words := _activity_in_visit(annotator, visit)):
        return words
    if annotator.standing == Standing.LABELLING:
        return Outcome.LABELLING.meaning
    if annotator.standing == Standing.EARLY:
        return "can send once the key holders have connected"
    if annotator.answer:
        return ("dropped: " if annotator.answer in REJECTIONS else "") + annotator.answer.meaning
    return "" if annotator.standing == Standing.IDLE else "awaited"


def in_model_note(annotator: AnnotatorStatus, status: Status) -> str:
    if not (status.round and annotator.in_model):
        return "not in the model" * bool(status.round)
    return "in the model" if annotator.in_model is True else f"{counted(annotator.in_model, 'answer')} in the model"


def silence(annotator: AnnotatorStatus, now: float) -> str:
    """How long ago an offline or awaited annotator was last heard. Empty if that was just now."""
    if annotator.last_heard is None or (annotator.online and not annotator.is_awaited):
        return ""
    quiet = now - annotator.last_heard
    return f"last heard {spell_duration(quiet)} ago" if quiet >= QUIET else ""


def _why_absent(annotator: AnnotatorStatus) -> str:
    if annotator.asked_to_leave:
        return _LEAVES
    return "offline" if annotator.has_started else _NEVER_CONNECTED if annotator.joined_by == "kit" else _LINK_UNUSED


def _holding_up(status: Status) -> dict[str, list[str]]:
    """Names, by the reason. Those who are stuck hold up only a round that is short of its quorum."""
    opened, holders = status.open_round, [each.name for each in status.holders if each.is_awaited]
    if status.held or status.state == State.FINISHED or (status.one_visit and status.one_visit.leaving):
        return {}
    if holders or (opened and opened.waits_for_holders):
        return {_HOLDS_A_KEY: holders} if holders else {}
    is_short = opened is not None and opened.updates < status.quorum
    reasons = {Standing.WORKING: "working", Standing.LABELLING: "labelling"}
    reasons |= {Standing.STUCK: "no update"} if is_short else {}
    found: dict[str, list[str]] = {}
    for each in status.having(Standing.ABSENT, *reasons):
        found.setdefault(reasons.get(each.standing) or _why_absent(each), []).append(each.name)
    return found


def awaited(status: Status) -> str:
    """Whom the open round or the final scoring is waiting for, if anyone."""
    found = _holding_up(status)
    named = [f"{name} ({why})" for why, members in found.items() for name in members]
    if len(named) <= 3:
        return few_of(named)
    reasons = ", ".join(f"{why}: {len(members)}" for why, members in found.items())
    return f"{counted(len(named), 'annotator')} ({reasons})"


def _awaits_signups(status: Status) -> bool:
    has_keys = status.open_round is not None and status.open_round.sum_step != SumStep.REGISTERING
    return has_keys and status.signups is not None and status.signups.is_awaited


def signups_line(status: Status) -> str:
    if not (crowd := status.signups):
        return ""
    missing = f" The texts lack {counted(crowd.missing_votes, 'vote')}." * bool(crowd.missing_votes)
    return f"Sign-ups: {crowd.signed_up:,} of at most {crowd.cap:,}, of whom {crowd.sent:,} sent.{missing}"


def _visit_headline(status: Status, visit: VisitStatus) -> str:
    """Empty where that of rounds will do."""
    match status.state:
        case State.STOPPED | State.PAUSED:
            return ""
        case State.FINISHED:
            return "Finished: 'flead export' writes the model"
        case State.WAITING_FOR_ANNOTATORS:
            return f"Annotators can send once {status.min_annotators} are invited"
        case _ if visit.removers:
            return f"Waiting for {few_of(visit.removers)} to take the answers of {few_of(visit.leaving)} out"
        case _ if not visit.is_fitted or status.state == State.AVERAGING:
            return "The server is fitting the model"
        case State.TRAINING if status.open_round and status.open_round.is_refused:
            return "The key holders have refused to open these uploads"
        case State.TRAINING if _awaits_signups(status) and not awaited(status):
            return "The study is waiting for sign-ups"
        case State.TRAINING if visit.reading and not awaited(status):
            return "The server is reading the texts"
    return ""


def headline(status: Status, now: float) -> str:
    """What the study is doing or waiting for at the time `now`, in one line."""
    coming = "The study" if status.one_visit else f"Round {status.round + 1}"
    match status.state:
        case _ if status.held:
            return "Held: this folder seems to be a backup from before someone left"
        case _ if status.one_visit and (words := _visit_headline(status, status.one_visit)):
            return words
        case State.TRAINING if whom := awaited(status):
            return f"{coming} is waiting for {whom}"
        case State.TRAINING if status.open_round and status.open_round.sum_step == SumStep.REGISTERING:
            whom = "one more annotator" if status.holders else "two annotators"
            return f"{coming} is waiting for {whom} to connect and hold a key"
        case State.TRAINING if status.open_round and status.open_round.updates < status.quorum:
            return f"{coming} needs more annotators to reach its quorum"
        case State.TRAINING if status.one_visit:
            return "The key holders are opening the sum" if status.holders else "The server is adding up the answers"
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


def holders_line(status: Status) -> str:
    """Who holds the keys of a secure study."""
    names = [f"{each.name}{' (helper)' * each.is_helper}" for each in status.holders]
    if any(each.is_helper for each in status.holders) or len(names) == MOST_HOLDERS:
        return f"Key holder{'s' * (len(names) > 1)}: {few_of(names)}"
    coming = "the next annotator" if names else "the first two annotators"
    return f"Key holders: {few_of([*names, f'{coming} to connect'])}, unless you invite a helper"


def in_model_line(status: Status) -> str:
    """Whose labels are in the model that 'flead export' would write."""
    if not (status.round and status.annotators):
        return ""
    if (visit := status.one_visit) and visit.answers is not None:
        apart = " Votes on an open sample are never trained on, and are not among those." * bool(status.agreements)
        return f"The model rests on {counted(visit.answers, 'answer')} of {counted(visit.senders, 'annotator')}.{apart}"
    missing, invited = [each.name for each in status.annotators if not each.in_model], len(status.annotators)
    model = f"The model of round {status.best_round} has the labels of"
    if not missing:
        return f"{model} every invited annotator."
    return f"{model} {invited - len(missing)} of the {invited} invited annotators. Not in it: {few_of(missing, 9)}."


def group_line(group: GroupStatus) -> str:
    model = "has a model" if group.has_model else "no model"
    return f"{few_of(group.members, 9)}; {group.sent:,} of {len(group.members):,} have sent; {model}"


def bound_line(status: Status) -> str:
    """What protects the answers of a one-visit study."""
    if not (visit := status.one_visit):
        return ""
    if visit.epsilon is None:
        why = "privacy is plain" if status.privacy == "plain" else "an earlier version of FLEAD fitted this model"
        return f"No proven bound protects an answer, since {why}."
    return (
        f"Each answer is protected by differential privacy, with epsilon {visit.epsilon:g} and delta {visit.delta:g}."
    )


def without_holder(status: Status, name: str) -> str:
    """What it costs the others to shut `name` out, if they hold a key."""
    opened, others = status.open_round, [each for each in status.holders if each.name != name]
    if visit := status.one_visit:
        is_holder, has_uploads = len(others) < len(status.holders), bool(visit.waiting or (opened and opened.updates))
        costs = {
            f"{name} holds a key, so further sums need other key holders; 'flead status' will name them.": is_holder,
            "Uploads that are not opened yet must be sent once more, which raises their epsilon.": (
                is_holder and has_uploads
            ),
            f"Without the key of {name}, a later withdrawal deletes the whole sum that the leaver is in.": (
                name in visit.sum_holders
            ),
        }
        return " ".join(cost for cost, applies in costs.items() if applies)
    if len(others) == len(status.holders) or status.state == State.FINISHED:
        return ""
    again = (
        f" Whoever has sent an update in round {opened.round} must send once more." if opened and opened.updates else ""
    )
    return f"{name} holds a key, so the study needs other key holders; 'flead status' will name them.{again}"


def _to_withdraw(names: list[str]) -> str:
    return f"To go on without {few_of(names)}, who asked to leave, use 'flead withdraw'." if names else ""


def _subject(status: Status) -> str:
    return "The study" if status.one_visit else "The round"


def _ask_to_connect(status: Status, away: list[HolderStatus]) -> str:
    if leaving := [each.name for each in away if each.name in status.leave_requests]:
        return _to_withdraw(leaving)
    command = "run 'flead helper'" if any(each.is_helper for each in away) else "connect"
    return f"Ask {few_of([each.name for each in away])} to {command}." if away else ""


def _about_holders(status: Status, opened: OpenRoundStatus) -> Iterator[str]:
    invited, has_helper = {each.name for each in status.annotators}, any(each.is_helper for each in status.holders)
    away = [each for each in status.holders if each.is_awaited and not each.online]
    if opened.sum_step == SumStep.REGISTERING:
        yield "No update can be sent until every key holder has connected once."
    else:
        yield f"{_subject(status)} has the updates that it needs, but only its key holders can open their sum."
    if unknown := [each.name for each in away if not (each.is_helper or each.name in invited)]:
        yield f"Invite {few_of(unknown)}, or correct holders in study.yaml."
    elif away:
        yield _ask_to_connect(status, away)
        remedy = "name others under holders in study.yaml"
        if has_helper:
            remedy = "invite another helper, and then " * (len(status.holders) < MOST_HOLDERS) + "use 'flead revoke'"
        spent = ", which raises their epsilon" * bool(status.one_visit)
        cost = f" Everyone must then send once more{spent}." * bool(opened.updates)
        yield f"If {few_of([each.name for each in away])} cannot, {remedy}.{cost}"
    elif opened.sum_step == SumStep.REGISTERING and not has_helper:
        yield "A client on the server's own machine is not chosen." * (not status.is_loopback)
        yield "To choose the holders yourself, use 'flead invite --helper', or holders in study.yaml."


def _how_long(status: Status, now: float) -> str:
    opened = status.open_round
    if status.scoring and status.scoring.until:
        loss = ", and its final model then has no score" * any(each.is_awaited for each in status.holders)
        return f"The study finishes without them in {spell_duration(max(0.0, status.scoring.until - now))}{loss}."
    if not opened:
        return ""
    if opened.resenders:
        what = "The sum" if status.one_visit else "The round"
        return f"{what} has had to start again, so {few_of(opened.resenders)} must send once more."
    if (lacking := status.quorum - opened.updates) > 0:
        verb = "go on" if status.one_visit else "close"
        return f"{_subject(status)} does not {verb} by itself before it has {counted(lacking, 'more update')}."
    if opened.deadline_at is None:
        return f"{_subject(status)} has its quorum but no deadline, so it waits for as long as that takes."
    verb = "goes on" if status.one_visit else "closes"
    return f"{_subject(status)} {verb} without them in {spell_duration(max(0.0, opened.deadline_at - now))}."


def _how_to_go_on(status: Status, opened: OpenRoundStatus, without: set[str]) -> str:
    if not (without := without - {each.name for each in status.holders}):
        return ""
    asked = (each for each in status.annotators if not (status.one_visit and each.standing == Standing.IDLE))
    rest = sum(each.in_round and each.name not in without for each in asked)
    fewest = FEWEST_IN_A_SUM if status.privacy == "secure" else 1
    whom = few_of(sorted(without))
    if 0 < rest < fewest < rest + len(without):
        return f"Once {fewest} have sent, 'flead close' can go on without the rest."
    if rest < fewest:
        return f"To go on without {whom}, invite others." * bool(rest)
    when = "" if opened.updates >= rest else " once the others have sent"
    return f"To go on without {whom}, use 'flead close'{when}."


def advice(status: Status, now: float) -> Iterator[str]:
    """Until when the study waits for those who hold it up, and what the operator can do about it."""
    return filter(None, _advice(status, now))


def _about_visit(status: Status, visit: VisitStatus) -> Iterator[str]:
    if reading := visit.reading:
        yield (
            f"The server has read {reading.done:,} of {reading.total:,} texts. Annotators can label meanwhile, and "
            "send once it has read all."
        )
    if visit.leaving:
        meanwhile = "an export has only the sums from before theirs" if status.round else "there is no model to export"
        yield f"The answers of {few_of(visit.leaving)} are still in a sum. Until they are out, {meanwhile}."
        holders = {each.name: each for each in status.holders}
        away = (holders.get(name, HolderStatus(name, False, False, True, True)) for name in visit.removers)
        yield _ask_to_connect(status, [each for each in away if not each.online])
        yield "Nobody else needs to return."


def _why_it_stays(staying: Staying) -> str:
    reasons = {
        "because it was started with --stay": staying.is_asked,
        "to answer links": staying.for_links,
        f"so that {few_of(staying.unfetched)} can fetch the model": bool(staying.unfetched),
    }
    why = ", and ".join(reason for reason, applies in reasons.items() if applies)
    return f"The server stays up {why}. Stop it when you no longer need that." if why else ""


def _about_absentees(status: Status, away: set[str]) -> Iterator[str]:
    with_kits = {each.name for each in status.annotators if each.joined_by == "kit"}
    for names, what in [(away & with_kits, "connect"), (away - with_kits, "open their link")]:
        if names:
            yield f"Ask {few_of(sorted(names))} to {what}."


def _advice(status: Status, now: float) -> Iterator[str]:
    found, opened = _holding_up(status), status.open_round
    if status.staying:
        yield _why_it_stays(status.staying)
    if status.held or status.state == State.FINISHED:
        return
    if not status.server_running:
        yield "Nobody can connect until you run 'flead server'."
    if status.paused:
        yield "The open round still takes answers, and can close after 'flead resume'." * bool(opened)
    if visit := status.one_visit:
        yield from _about_visit(status, visit)
    if status.state not in (State.TRAINING, State.SCORING) or (visit and visit.leaving):
        return
    if opened and opened.is_refused:
        yield "They opened other ones before the study's folder was restored, or a client is at fault."
        yield "Ask everyone who had sent to connect again."
        yield "If that does not help, have a key holder start once with --take-over, which adds to everyone's epsilon."
        return
    if opened and opened.waits_for_holders:
        yield from _about_holders(status, opened)
        return
    if status.signups and _awaits_signups(status):
        if status.signups.signed_up >= status.signups.cap:
            yield "The cap is reached, and some have not sent. To let more in, use 'flead signup --cap'."
        yield "To stop waiting for sign-ups, and make a model of what has come, use 'flead close'."
    if not found:
        return
    yield _how_long(status, now)
    away = {name for why in ("offline", _NEVER_CONNECTED, _LINK_UNUSED) for name in found.get(why, [])}
    yield from _about_absentees(status, away)
    yield _to_withdraw(found.get(_LEAVES, []))
    yield _ask_to_connect(status, [each for each in status.holders if each.is_awaited and not each.online])
    if quiet := [each.name for each in status.having(Standing.WORKING) if silence(each, now)]:
        yield f"No word from {few_of(quiet)} for a while. If that lasts, ask them to restart their client."
    if labelling := found.get("labelling", []):
        yield f"It goes on when {few_of(labelling)} {'say' if labelling[1:] else 'says'} that their share is done."
    if stuck := found.get("no update", []):
        yield f"Ask {few_of(stuck)} what their client says."
    if status.scoring:
        yield "The model is trained, and 'flead export' works already."
    elif status.open_round and (missing := {*away, *quiet, *stuck, *labelling}):
        yield _how_to_go_on(status, status.open_round, missing)
    if opened and (
        offline := [each.name for each in status.holders if not (each.online or each.name in status.leave_requests)]
    ):
        yield f"In any case {few_of(offline)} must connect, to open the sum."
