"""A study's status in sentences, which the page and the terminal share: what happens, and what the operator can do."""

from collections.abc import Iterator

from flead_common.protocol.codes import REJECTIONS, Outcome, State
from flead_common.study.schema import spell_duration
from flead_common.study.settings import FEWEST_IN_A_SUM, MOST_HOLDERS
from flead_common.tables.phrases import counted
from flead_server.monitoring.cautions import few_of
from flead_server.monitoring.standings import AnnotatorStatus, GroupStatus, OpenRoundStatus, Standing, SumStep
from flead_server.monitoring.status import Status

QUIET = 60.0
"""A frozen client keeps its connection for minutes. One that is well answers a ping three times in this long."""
_AWAY = ("offline", "never connected", "link not used")
_LEAVES = "asked to leave"


def activity(annotator: AnnotatorStatus, status: Status) -> str:
    """What the annotator is doing in the open round, or what became of their answer."""
    visit, answer = status.one_visit, annotator.answer
    match annotator.standing:
        case _ if annotator.left_out:
            return f"left out: {annotator.left_out}"
        case _ if annotator.asked_to_leave:
            return _LEAVES
        case _ if not annotator.has_started:
            return "has not connected yet" if annotator.joined_by == "kit" else "has not used their link yet"
        case _ if annotator.joined_by == "signup" and not annotator.labelled:
            return "signed up, and has not sent"
        case _ if visit and annotator.name in visit.waiting:
            return f"sent{' late' * (not visit.is_by_group)}, and waits for {counted(visit.lacking, 'more annotator')}"
        case Standing.DONE if visit:
            return "has sent"
        case Standing.EARLY if visit and visit.reading:
            return "can send once the server has read the texts"
        case _ if visit and annotator.name in visit.lost:
            return "had answers in a sum that was deleted"
        case Standing.LABELLING:
            return Outcome.LABELLING.meaning
        case _ if visit and answer == Outcome.NO_LABELS:
            return "has nothing new to send" if annotator.in_model else "has no answers to send"
        case Standing.EARLY:
            return "can send once the key holders have connected"
        case _ if answer:
            return ("dropped: " if answer in REJECTIONS else "") + answer.meaning
    return "" if annotator.standing == Standing.IDLE else "awaited"


def in_model_note(annotator: AnnotatorStatus, status: Status) -> str:
    """Whether the annotator's labels are in the model. Empty while there is none."""
    if not (status.round and annotator.in_model):
        return "not in the model" * bool(status.round)
    return "in the model" if annotator.in_model is True else f"{counted(annotator.in_model, 'answer')} in the model"


def silence(annotator: AnnotatorStatus, now: float) -> str:
    """How long ago an offline or awaited annotator was last heard. Empty if that was just now."""
    if annotator.last_heard is None or (annotator.online and not annotator.is_awaited):
        return ""
    quiet = now - annotator.last_heard
    return f"last heard {spell_duration(quiet)} ago" if quiet >= QUIET else ""


def _why_awaited(annotator: AnnotatorStatus) -> str:
    if annotator.standing != Standing.ABSENT:
        return "no update" if annotator.standing == Standing.STUCK else annotator.standing.value
    if annotator.asked_to_leave:
        return _LEAVES
    return (
        "offline" if annotator.has_started else "never connected" if annotator.joined_by == "kit" else "link not used"
    )


def _holding_up(status: Status) -> dict[str, list[str]]:
    """Names, by the reason. Those who are stuck hold up only a round that is short of its quorum."""
    opened, holders = status.open_round, [each.name for each in status.holders if each.is_awaited]
    if status.held or status.state == State.FINISHED or (status.one_visit and status.one_visit.leaving):
        return {}
    if holders or (opened and opened.waits_for_holders):
        return {"holds a key": holders} if holders else {}
    stuck = [Standing.STUCK] if opened and opened.updates < status.quorum else []
    found: dict[str, list[str]] = {}
    for each in status.having(Standing.ABSENT, Standing.WORKING, Standing.LABELLING, *stuck):
        found.setdefault(_why_awaited(each), []).append(each.name)
    return found


def awaited(status: Status) -> str:
    """Whom the open round or the final scoring is waiting for, if anyone."""
    found = _holding_up(status)
    named = [f"{name} ({why})" for why, names in found.items() for name in names]
    reasons = ", ".join(f"{why}: {len(names)}" for why, names in found.items())
    return few_of(named) if len(named) <= 3 else f"{counted(len(named), 'annotator')} ({reasons})"


def _awaits_signups(status: Status) -> bool:
    has_keys = status.open_round is not None and status.open_round.sum_step != SumStep.REGISTERING
    return has_keys and status.signups is not None and status.signups.is_awaited


def headline(status: Status, now: float) -> str:
    """What the study is doing or waiting for at the time `now`, in one line."""
    visit, opened, whom = status.one_visit, status.open_round, awaited(status)
    coming = "The study" if visit else f"Round {status.round + 1}"
    match status.state:
        case _ if status.held:
            return "Held: this folder seems to be a backup from before someone left"
        case State.STOPPED:
            return "The server is not running"
        case State.PAUSED:
            return "Paused: no round opens or closes until 'flead resume'"
        case State.FINISHED:
            return f"Finished: 'flead export' writes {'the model' if visit else f'round {status.best_round}'}"
        case State.WAITING_FOR_ANNOTATORS:
            enough = f"{counted(status.min_annotators, 'annotator')} {'is' if status.min_annotators == 1 else 'are'}"
            return f"{'Answers can be sent' if visit else f'{coming} opens'} once {enough} invited"
        case _ if visit and visit.removers:
            return f"Waiting for {few_of(visit.removers)} to take the answers of {few_of(visit.leaving)} out"
        case _ if visit and (not visit.is_fitted or status.state == State.AVERAGING):
            return "The server is fitting the model"
        case State.TRAINING if opened and opened.is_refused:
            return "The key holders have refused to open these uploads"
        case State.TRAINING if whom or _awaits_signups(status):
            return f"{coming} is waiting for {whom or 'sign-ups'}"
        case State.TRAINING if visit and visit.reading:
            return "The server is reading the texts"
        case State.TRAINING if opened and opened.sum_step == SumStep.REGISTERING:
            whom = "one more annotator" if status.holders else "two annotators"
            return f"{coming} is waiting for {whom} to connect and hold a key"
        case State.TRAINING if opened and opened.updates < status.quorum:
            return f"{coming} needs more annotators to reach its quorum"
        case State.TRAINING if visit:
            return "The key holders are opening the sum" if status.holders else "The server is adding up the answers"
        case State.TRAINING | State.AVERAGING:
            return f"{coming} is being averaged" if opened else f"Round {status.round} is done"
        case State.BETWEEN_ROUNDS:
            return f"{coming} opens in {spell_duration(max(0.0, (status.next_round_at or now) - now))}"
        case State.SCORING:
            return (
                f"The scoring of the final model is waiting for {whom}"
                if whom
                else "Annotators are scoring the final model"
            )
    return "Getting the model ready"


def holders_line(status: Status) -> str:
    """Who holds the keys. Empty under `plain`."""
    if status.privacy != "secure":
        return ""
    names = [f"{each.name}{' (helper)' * each.is_helper}" for each in status.holders]
    if any(each.is_helper for each in status.holders) or len(names) == MOST_HOLDERS:
        return f"Key holder{'s' * (len(names) > 1)}: {few_of(names)}"
    coming = "the next annotator" if names else "the first two annotators"
    return f"Key holders: {few_of([*names, f'{coming} to connect'])}, unless you invite a helper"


def signups_line(status: Status) -> str:
    """How many have signed up and sent. Empty in a study without sign-ups."""
    if not (crowd := status.signups):
        return ""
    missing = f" The texts lack {counted(crowd.missing_votes, 'vote')}." * bool(crowd.missing_votes)
    if missing and status.state == State.FINISHED:
        missing += " 'flead signup' asks for more."
    return f"Sign-ups: {crowd.signed_up:,} of at most {crowd.cap:,}, of whom {crowd.sent:,} sent.{missing}"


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
    """Who is in a group, and how far it is."""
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
    visit, opened = status.one_visit, status.open_round
    is_holder = any(each.name == name for each in status.holders) and bool(visit or status.state != State.FINISHED)
    has_uploads = bool((visit and visit.waiting) or (opened and opened.updates))
    spent = ", which raises their epsilon" if visit else ""
    costs = {
        f"{name} holds a key, so the study needs other key holders; 'flead status' will name them.": is_holder,
        f"Whoever has an upload that is not opened yet must send once more{spent}.": is_holder and has_uploads,
        f"Without the key of {name}, a later withdrawal deletes the whole sum that the leaver is in.": (
            visit and name in visit.sum_holders
        ),
    }
    return " ".join(cost for cost, applies in costs.items() if applies)


def advice(status: Status, now: float) -> Iterator[str]:
    """Until when the study waits for those who hold it up, and what the operator can do about it."""
    return filter(None, _advice(status, now))


def _advice(status: Status, now: float) -> Iterator[str]:
    visit, opened = status.one_visit, status.open_round
    if staying := status.staying:
        reasons = {
            "because it was started with --stay": staying.is_asked,
            "to answer links": staying.for_links,
            f"so that {few_of(staying.unfetched)} can fetch the model": staying.unfetched,
        }
        if why := ", and ".join(reason for reason, applies in reasons.items() if applies):
            yield f"The server stays up {why}. Stop it when you no longer need that."
    if status.held or status.state == State.FINISHED:
        return
    if not status.server_running:
        yield "Nobody can connect until you run 'flead server'."
    if status.paused and opened:
        yield "The open round still takes answers, and can close after 'flead resume'."
    if visit and (reading := visit.reading):
        yield (
            f"The server has read {reading.done:,} of {reading.total:,} texts. Invited annotators can label "
            "meanwhile, and send once it has read all." + " Sign-ups open then." * bool(status.signups)
        )
    if visit and visit.leaving:
        meanwhile = "an export has only the sums from before theirs" if status.round else "there is no model to export"
        yield f"The answers of {few_of(visit.leaving)} are still in a sum. Until they are out, {meanwhile}."
        online = {each.name for each in status.holders if each.online}
        yield _call_holders(status, [name for name in visit.removers if name not in online])
        yield "Nobody else needs to return."
    elif status.state not in (State.TRAINING, State.SCORING):
        return
    elif opened and opened.is_refused:
        yield (
            "They opened other ones before the study's folder was restored, or a client is at fault. Ask everyone who "
            "had sent to connect again. If that does not help, have a key holder start once with --take-over, which "
            "adds to everyone's epsilon."
        )
    elif opened and opened.waits_for_holders:
        yield from _about_holders(status, opened)
    else:
        yield from _about_annotators(status, now)


def _to_withdraw(names: list[str]) -> str:
    return f"To go on without {few_of(names)}, who asked to leave, use 'flead withdraw'." if names else ""


def _call_holders(status: Status, names: list[str]) -> str:
    """How to bring back the key holders with these `names`."""
    is_helper = any(each.is_helper and each.name in names for each in status.holders)
    asking = f"""Ask {few_of(names)} to {"run 'flead helper'" if is_helper else "connect"}.""" if names else ""
    return _to_withdraw([name for name in names if name in status.leave_requests]) or asking


def _about_holders(status: Status, opened: OpenRoundStatus) -> Iterator[str]:
    helpers = {each.name for each in status.holders if each.is_helper}
    invited = helpers | {each.name for each in status.annotators}
    away = [each.name for each in status.holders if each.is_awaited and not each.online]
    yield (
        "No update can be sent until every key holder has connected once."
        if opened.sum_step == SumStep.REGISTERING
        else "The study has the updates that it needs, but only its key holders can open their sum."
    )
    if unknown := [name for name in away if name not in invited]:
        yield f"Invite {few_of(unknown)}, or correct holders in study.yaml."
    elif away:
        another = "invite another helper, and then " * (len(status.holders) < MOST_HOLDERS)
        remedy = f"{another}use 'flead revoke'" if helpers else "name others under holders in study.yaml"
        cost = f" Everyone must then send once more{', which raises their epsilon' * bool(status.one_visit)}."
        yield f"{_call_holders(status, away)} If {few_of(away)} cannot, {remedy}.{cost * bool(opened.updates)}"
    elif opened.sum_step == SumStep.REGISTERING and not helpers:
        yield "A client on the server's own machine is not chosen." * (not status.is_loopback)
        yield "To choose the holders yourself, use 'flead invite --helper', or holders in study.yaml."


def _about_annotators(status: Status, now: float) -> Iterator[str]:
    if status.signups and _awaits_signups(status):
        if status.signups.signed_up >= status.signups.cap:
            yield "The cap is reached, and some have not sent. To let more in, use 'flead signup --cap'."
        yield "To stop waiting for sign-ups, and make a model of what has come, use 'flead close'."
    if not (found := _holding_up(status)):
        return
    away = {name for why in _AWAY for name in found.get(why, [])}
    with_kits = {each.name for each in status.annotators if each.joined_by == "kit"}
    quiet = [each.name for each in status.having(Standing.WORKING) if silence(each, now)]
    labelling, stuck = found.get("labelling", []), found.get("no update", [])
    remedies = {
        "Ask {} to connect.": sorted(away & with_kits),
        "Ask {} to open their link.": sorted(away - with_kits),
        "No word from {} for a while. If that lasts, ask them to restart their client.": quiet,
        f"It goes on when {{}} {'say' if labelling[1:] else 'says'} that their share is done.": labelling,
        "Ask {} what their client says.": stuck,
    }
    yield _how_long(status, now)
    yield from (remedy.format(few_of(names)) for remedy, names in remedies.items() if names)
    yield _to_withdraw(found.get(_LEAVES, []))
    offline = [each for each in status.holders if not each.online]
    yield _call_holders(status, [each.name for each in offline if each.is_awaited])
    if status.scoring:
        yield "The model is trained, and 'flead export' works already."
    elif opened := status.open_round:
        yield _how_to_go_on(status, opened, {*away, *quiet, *stuck, *labelling})
        if openers := [each.name for each in offline if each.name not in status.leave_requests]:
            yield f"In any case {few_of(openers)} must connect, to open the sum."


def _how_long(status: Status, now: float) -> str:
    if status.scoring and status.scoring.until:
        loss = ", and its final model then has no score" * any(each.is_awaited for each in status.holders)
        return f"The study finishes without them in {spell_duration(max(0.0, status.scoring.until - now))}{loss}."
    if not (opened := status.open_round):
        return ""
    subject = "The sum" if status.one_visit else "The round"
    if opened.resenders:
        return f"{subject} has had to start again, so {few_of(opened.resenders)} must send once more."
    if (lacking := status.quorum - opened.updates) > 0:
        return f"The study does not go on by itself before it has {counted(lacking, 'more update')}."
    if opened.deadline_at is None:
        return f"{subject} has its quorum but no deadline, so it waits for as long as that takes."
    return f"The study goes on without them in {spell_duration(max(0.0, opened.deadline_at - now))}."


def _how_to_go_on(status: Status, opened: OpenRoundStatus, without: set[str]) -> str:
    if not (without := without - {each.name for each in status.holders}):
        return ""
    rest = sum(each.name not in without for each in members(status))
    fewest, whom = FEWEST_IN_A_SUM if status.privacy == "secure" else 1, few_of(sorted(without))
    if 0 < rest < fewest < rest + len(without):
        return f"Once {fewest} have sent, 'flead close' can go on without the rest."
    if rest < fewest:
        return f"To go on without {whom}, invite others." * bool(rest)
    when = "" if opened.updates >= rest else " once the others have sent"
    return f"To go on without {whom}, use 'flead close'{when}."


def members(status: Status) -> list[AnnotatorStatus]:
    """Those who are in the open round. In one visit, that is whoever has sent to the open sum or is asked to."""
    return [
        each
        for each in status.annotators
        if each.in_round and not (status.one_visit and each.standing == Standing.IDLE)
    ]
