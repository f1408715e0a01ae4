"""What the client tells its annotator about the study, and about what it sends."""

from datetime import datetime
from typing import TYPE_CHECKING

from flead_client.events import Need, NextStep
from flead_common.protocol.words import REJECTIONS, Outcome, Place, State
from flead_common.study.kit import Kit, Terms
from flead_common.study.label_noise import LabelNoise
from flead_common.study.settings import PRIVACY, SECURE_SUMS

if TYPE_CHECKING:
    from flead_common.protocol.frames import Notice
    from flead_common.protocol.messages import Answer

OVER = NextStep("The study is over. Thank you.", Need.ENDED)


def promise(kit: Kit) -> list[str]:
    terms, noise = kit.terms, LabelNoise.of(kit.terms)
    by_class = " For each label: how often you gave it, the model chose it, and both did." * terms.class_counts
    masked = " All of it is masked, so that only the group's totals can be read." * (terms.privacy == "secure")
    meeting = f" {SECURE_SUMS[terms.secure_sum]}" * (terms.privacy == "secure")
    return [
        "Stays on this computer: your texts, your labels, your file and its name, and any error message.",
        "Sent in each round: your update, which is the change that your labels made to the model, and how many items "
        "you trained on. Also totals over the items that are held out to test the model: how many there are, how many "
        "it got right, and how far off it was (its loss), as it is and at three other levels of confidence."
        f"{by_class}{masked}",
        f"This study's privacy level is called '{terms.privacy}'. {PRIVACY[terms.privacy]}{meeting}",
        *([noise.explanation] if noise else []),
        *_promise_on_texts(terms),
    ]


def _promise_on_texts(terms: Terms) -> list[str]:
    progress = (
        "The study sends you your share of its texts. The operator sees how many of them you have labelled, and "
        "whether you are done, but not which labels you gave."
    )
    open_sample = (
        f"{terms.open_sample} texts, which are marked, are an open sample. For each, the operator learns how many "
        "annotators chose each label or 'unsure', in one sum over three or more of you. If all choose the same, that "
        "shows your choice too. No noise is added to these votes, and the totals stay if you withdraw."
    )
    return [progress] * terms.has_texts + [open_sample] * bool(terms.open_sample)


def occasion(notice: "Notice") -> str:
    return "The final model" if notice.round >= notice.rounds else f"Round {notice.round + 1} of {notice.rounds}"


def contents(answer: "Answer") -> str:
    """All that an answer holds."""
    if answer.outcome == Outcome.READY:
        return f"only that this client is ready, and has {'' if answer.has_scores else 'no '}held-out scores to add"
    sums = answer.sums
    others = "".join(f", {loss:.3f}" for loss in sums.tempered)
    if sums.given:
        others += f"; by class, given: {list(sums.given)}, chosen: {list(sums.chosen)}, right: {list(sums.right)}"
    held_out = f"held-out sums (items: {sums.labels}, right: {sums.correct}, loss: {sums.loss:.3f}{others})"
    if answer.weights is not None:
        size = f"{answer.weights.size / 1e6:.1f} MB" if answer.weights.size > 1e5 else f"{answer.weights.size} bytes"
        return f"a model update of {size}, trained on {answer.examples} items, and {held_out}"
    return held_out if answer.outcome.is_final else f"only the code '{answer.outcome}'"


def verdict(sent: Outcome, outcome: Outcome) -> str:
    if outcome == Outcome.UPDATE:
        return "the server has your update."
    if outcome == Outcome.SCORES:
        return "the server has your scores."
    if sent in REJECTIONS:
        return f"your update stays on this computer, because {sent.meaning}. Tell the operator."
    if outcome == sent:
        return f"the server knows that this client {outcome.meaning}."
    return f"the server did not use the answer, because {outcome.meaning}."


def failure(outcome: Outcome, problem: str, is_fixable: bool) -> str:
    remedy = "Close other programs, or use" if outcome == Outcome.OUT_OF_MEMORY else "It may help to use"
    told = problem if is_fixable else f"Training failed ({problem}). {remedy} --device cpu."
    return f"{told} Only a fixed code was sent."


def _moment(due: float) -> str:
    return f"{datetime.fromtimestamp(min(due, 2**33)).astimezone():%a %d %b at %H:%M}"


def go_on_labelling(notice: "Notice", why: str) -> NextStep:
    by = f" The round's deadline is {_moment(notice.due)}." if notice.due else ""
    return NextStep(f"{why}{by}", Need.LABELS, notice.due or None)


def after_the_round(notice: "Notice") -> NextStep:
    if notice.round >= notice.rounds:
        return NextStep("The round has closed. It was the last, and you need not come back. Thank you.", Need.NOTHING)
    is_later = notice.state == State.BETWEEN_ROUNDS
    when = f", {'after' if is_later else 'before'} {_moment(notice.due)}" if notice.due else ""
    text = f"The round has closed. Come back for round {notice.round + 1} of {notice.rounds}{when}."
    return NextStep(text, Need.RETURN, notice.due or None)


def next_step(notice: "Notice", terms: Terms) -> NextStep | None:
    """For an annotator of whom nothing is asked. None in a state that passes quickly."""
    now, due = occasion(notice), notice.due or None
    registered = "You are registered. " * (terms.aggregator == "anytime" and notice.round == 0)
    later = "Come back when the operator tells you to, or try again later."
    if notice.state == State.WAITING_FOR_ANNOTATORS:
        return NextStep(f"{registered}The study is waiting for more annotators to be invited. {later}", Need.RETURN)
    if notice.state == State.PAUSED:
        return NextStep(f"The operator has paused the study. {later}", Need.RETURN)
    if notice.state == State.BETWEEN_ROUNDS:
        after = f"Come back after {_moment(due)}." if due else later
        return NextStep(f"{now} has not opened yet. Labels that you add now will be in it. {after}", Need.RETURN, due)
    if notice.state == State.SCORING and not notice.stay:
        return NextStep("Your part is done, and the study is about to end. Thank you.", Need.NOTHING)
    return _in_a_round(notice, terms, registered, later) if notice.state == State.TRAINING else None


def _in_a_round(notice: "Notice", terms: Terms, registered: str, later: str) -> NextStep:
    now, due = occasion(notice), notice.due or None
    closes = "once the others have answered" + (f", or after {_moment(due)}" if due else "")
    if notice.place == Place.EARLY:
        after = f"Come back once they have, or after {_moment(due)}." if due else later
        waits = f"{now} begins when the other annotators have connected too, and your update is still needed."
        return NextStep(f"{registered}{waits} {after}", Need.RETURN, due)
    is_left_out = notice.place == Place.LEFT_OUT
    so_far = f"{now} is going on without you." if is_left_out else f"{now} needs nothing more from you."
    if notice.round + 1 < notice.rounds:
        following = f"Come back for round {notice.round + 2}, which opens {closes}."
        return NextStep(f"{so_far} You are not done yet. {following}", Need.RETURN, due)
    if is_left_out:
        text = f"{so_far} It is the last, so ask the operator to add a round if your present labels are to count."
        return NextStep(text, Need.CHECK, due)
    if terms.aggregator == "anytime":
        look = f"after {_moment(due)}" if due else "if the operator asks you to"
        unless = f"If someone drops out, it must be sent once more, with no new training: connect again {look}."
        return NextStep(f"{so_far} That was your last update. {unless}", Need.CHECK, due)
    return NextStep(f"{so_far} That was your last update, and you need not come back. Thank you.", Need.NOTHING)
