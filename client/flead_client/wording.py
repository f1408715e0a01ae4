"""What the client tells its annotator about the study, and about what it sends."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from flead_client.events import Need, NextStep
from flead_common.page.consent import (
    LATE,
    SENT_ONCE,
    group_notice,
    promise_on_one_visit,
    promise_on_rounds,
    promise_on_texts,
)
from flead_common.protocol.codes import REJECTIONS, Outcome, Place, State
from flead_common.study.kit import Kit
from flead_common.study.label_noise import LabelNoise
from flead_common.tables.phrases import counted

if TYPE_CHECKING:
    from flwr.app import Message

    from flead_common.protocol.frames import Notice
    from flead_common.texts.calls import Offer

WAS_COMPLETE = NextStep(
    "The study needed nothing more of you when this client last heard from it. Thank you.", Need.ENDED
)
OVER = "The study is over."
OUTSIDE_TERMS = "The server's request is outside your kit's terms, so ask the operator why:"
_LATER = "Come back when the operator tells you to, or try again later."


def promise(kit: Kit) -> list[str]:
    """What stays on the computer of the owner of `kit`, and exactly what leaves it."""
    terms, noise = kit.terms, LabelNoise.of(kit.terms)
    return [
        "Stays on this computer: your texts, your labels, your file and its name, and any error message.",
        *(promise_on_one_visit(terms) if terms.one_visit else promise_on_rounds(terms)),
        *group_notice(kit.group),
        *if_one_visit(kit),
        *[expected_holders(kit)] * (terms.privacy == "secure"),
        *([noise.explanation] if noise else []),
        *promise_on_texts(terms),
    ]


def if_one_visit(kit: Kit) -> list[str]:
    """The further promises of a kit that is too old to say whether its study trains in rounds or takes one visit."""
    opening = "Your kit does not say whether the study trains in rounds or takes one visit. In one visit, this holds:"
    return [opening, *promise_on_one_visit(kit.terms)] * kit.may_be_one_visit


def expected_holders(kit: Kit) -> str:
    """Who will hold the keys, as far as the kit says before the client has connected."""
    who = " and ".join(kit.holders) or "a helper whom the operator invites, or else the first two annotators to connect"
    return (
        f"The keys are held by {who}. You are told their names before you send anything, and if they change. An "
        "annotator who is chosen to hold one must connect again to open each sum."
    )


def key_holders(own: str, names: Sequence[str]) -> str:
    """Who holds the keys, as told to the client called `own`."""
    others = [name for name in names if name != own]
    if len(others) == len(names):
        who = f"{'both ' * (len(names) > 1)}{' and '.join(names)}"
        return (
            f"Key holder{'s' * (len(names) > 1)}: to read an upload without cheating, the operator needs the help of "
            f"{who}, or of all the others in its sum."
        )
    shared = f" So does {others[0]}." if others else ""
    return f"You hold a key to this study's sums.{shared} To open one, you must connect after the others have sent."


def occasion(notice: "Notice") -> str:
    """What the study is working on, as a sentence's subject, such as "Round 2 of 6"."""
    if notice.one_visit:
        return "The study"
    return "The final model" if notice.round >= notice.rounds else f"Round {notice.round + 1} of {notice.rounds}"


def headed(notice: "Notice", sentence: str) -> str:
    """`sentence` with its round in front, as in "Round 2 of 6: …". One visit has no rounds to name."""
    return sentence[0].upper() + sentence[1:] if notice.one_visit else f"{occasion(notice)}: {sentence}"


def contents(reply: "Message") -> str:
    """All that `reply` holds, for the log of what was sent."""
    from flead_common.protocol.messages import UPLOAD, Answer
    from flead_common.secure.messages import read_upload

    answer = Answer.read(reply)
    own = f"one sum of {counted(answer.item_sum.answers, 'answer')}" if answer.item_sum else ""
    if reply.has_content() and UPLOAD in reply.content:
        names = {"update": own or "your update", "scores": "held-out scores", "ballot": "votes on the open sample"}
        parts = " and ".join(names[purpose] for purpose in read_upload(reply))
        return f"{parts}, masked, with the masks' seeds sealed to the key holders" if parts else "no scores"
    if own:
        return f"{own}, in clear"
    sums = answer.sums
    others = "".join(f", {loss:.3f}" for loss in sums.tempered)
    if sums.given:
        others += f"; by class, given: {list(sums.given)}, chosen: {list(sums.chosen)}, right: {list(sums.right)}"
    held_out = f"held-out sums (items: {sums.labels}, right: {sums.correct}, loss: {sums.loss:.3f}{others})"
    if answer.weights is not None:
        size = f"{answer.weights.size / 1e6:.1f} MB" if answer.weights.size > 1e5 else f"{answer.weights.size} bytes"
        return f"a model update of {size}, trained on {answer.examples} items, and {held_out}"
    return held_out if answer.outcome.is_accepted else f"only the code '{answer.outcome}'"


def verdict(sent: Outcome, outcome: Outcome, *, one_visit: bool = False) -> str:
    """What became of an answer that was `sent` with one code, and got `outcome` from the server."""
    if outcome == Outcome.UPDATE:
        return f"the server has your {'answers, as one sum' if one_visit else 'update'}."
    if outcome == Outcome.SCORES:
        return "the server has your scores."
    if sent in REJECTIONS:
        return f"your update stays on this computer, because {sent.meaning}. Tell the operator."
    if one_visit and outcome == sent == Outcome.NO_LABELS:
        return "the server knows that you have no new answers."
    if outcome == sent:
        return f"the server knows that this client {outcome.meaning}."
    return f"the server did not use the answer, because {outcome.meaning}."


def failure(outcome: Outcome, problem: str, is_fixable: bool) -> str:
    """Why training failed. A `problem` that `is_fixable` names its own remedy."""
    remedy = "Close other programs, or use" if outcome == Outcome.OUT_OF_MEMORY else "It may help to use"
    told = problem if is_fixable else f"Training failed ({problem}). {remedy} --device cpu."
    return f"{told} Only a fixed code was sent."


def moment(due: float) -> str:
    """The Unix time `due`, in this computer's time zone."""
    return f"{datetime.fromtimestamp(min(due, 2**33)).astimezone():%a %d %b at %H:%M}"


ANSWERS_DELETED = NextStep(
    "Another annotator has withdrawn, and the sum with your answers had to be deleted, so they are not in the model. "
    "Your labels are still on this computer. If the operator appoints other key holders, your answers are sent again "
    "when you connect, under a weaker privacy bound. If you do not want that, leave the study.",
    Need.RETURN,
)


def deadline(due: float | None) -> str:
    """A sentence to append, or "" if there is no deadline."""
    return f" The deadline is {moment(due)}." if due else ""


def go_on_labelling(notice: "Notice", why: str) -> NextStep:
    """For an annotator whose labels the study is waiting for. `why` says what is missing."""
    key = " You hold a key, so you must also connect once the others have sent." * notice.must_open
    return NextStep(f"{why}{deadline(notice.due)}{key}", Need.LABELS, notice.due or None)


def in_the_model(notice: "Notice | Offer") -> str:
    """A sentence to append on whether the annotator's labels are in the model, or "" if there is no model."""
    if not notice.contributors:
        return ""
    if notice.in_model:
        return f" The model rests on the labels of {counted(notice.contributors, 'annotator')}, yours among them."
    return (
        f" Your labels are not in the model, which rests on those of {counted(notice.contributors, 'other annotator')}."
    )


def until_done(notice: "Notice", *, is_assigned: bool) -> str:
    """Why nothing is sent while the annotator is labelling. `is_assigned`: the server hands out the items."""
    if not notice.one_visit:
        return f"{occasion(notice)} waits until you say that you are done. Go on labelling."
    late = f" The study has already made a model. {LATE}" * (notice.state == State.FINISHED)
    return f"{unsent_until(is_assigned=is_assigned)}{late}"


def unsent_until(*, is_assigned: bool) -> str:
    """How to have one visit's answers sent. `is_assigned`: the server hands out the items."""
    return f"No new answer is sent until you {'say that you are done' if is_assigned else 'run this with --done'}."


def over(notice: "Notice") -> NextStep:
    """For an annotator of a study that has ended."""
    if notice.one_visit and notice.place == Place.DONE:
        return NextStep(f"The server has your answers, but they are not in the model yet. {LATE}", Need.NOTHING)
    return NextStep(f"{OVER}{in_the_model(notice)} Thank you.", Need.ENDED)


def after_the_round(notice: "Notice") -> NextStep:
    """For an annotator who runs with `--once`, and whose round has closed while they were connected."""
    if notice.round >= notice.rounds:
        text = f"The round has closed. It was the last, and you need not come back.{in_the_model(notice)} Thank you."
        return NextStep(text, Need.NOTHING)
    is_later = notice.state == State.BETWEEN_ROUNDS
    when = f", {'after' if is_later else 'before'} {moment(notice.due)}" if notice.due else ""
    text = f"The round has closed. Come back for round {notice.round + 1} of {notice.rounds}{when}."
    return NextStep(text, Need.RETURN, notice.due or None)


def next_step(notice: "Notice") -> NextStep | None:
    """For an annotator of whom nothing is asked. None in a state that passes quickly."""
    now, due = occasion(notice), notice.due or None
    if notice.place == Place.READING:
        text = "The server is still reading the texts, and takes your answers once it has. Stay connected."
        return NextStep(text, Need.PRESENCE)
    if notice.stay:
        return NextStep(
            headed(notice, "waiting for the others, which should not take long. Stay connected."), Need.PRESENCE
        )
    if notice.state == State.WAITING_FOR_ANNOTATORS:
        return NextStep(f"The study is waiting for more annotators to be invited. {_LATER}", Need.RETURN)
    if notice.state == State.PAUSED:
        return NextStep(f"The operator has paused the study. {_LATER}", Need.RETURN)
    if notice.state == State.BETWEEN_ROUNDS:
        after = f"Come back after {moment(due)}." if due else _LATER
        return NextStep(f"{now} has not opened yet. Labels that you add now will be in it. {after}", Need.RETURN, due)
    if notice.state == State.SCORING and notice.must_open:
        text = "The last round has closed, and the final model's scores can be opened only with your key."
        return NextStep(f"{text} Stay connected, or the study ends without them.{in_the_model(notice)}", Need.PRESENCE)
    if notice.state == State.SCORING:
        return NextStep(f"Your part is done, and the study is about to end.{in_the_model(notice)}", Need.NOTHING)
    return _in_a_round(notice) if notice.state == State.TRAINING else None


def _in_a_round(notice: "Notice") -> NextStep:
    now, due = occasion(notice), notice.due or None
    closes = "once the others have answered" + (f", or after {moment(due)}" if due else "")
    if notice.place == Place.EARLY:
        text = f"{now} can take no update until its key holders have connected, and yours is still needed."
        if notice.one_visit:
            text = "Your answers are not sent yet, because the study's key holders must connect first."
        return NextStep(f"{text} {_LATER}", Need.RETURN)
    is_left_out = notice.place == Place.LEFT_OUT
    if notice.one_visit and not notice.must_open:
        if is_left_out and not notice.in_model:
            return NextStep(
                f"A sum is being opened, and the server takes your answers after that. {_LATER}", Need.RETURN
            )
        text = "The server has your answers. You need not come back, unless the operator asks you to."
        return NextStep(f"{text} {SENT_ONCE}", Need.NOTHING)
    if notice.must_open:
        so_far = f"{now} {'does not ask for' if is_left_out else 'has'} your update, and needs your key."
        if notice.one_visit:
            so_far = f"{'The server has your answers. ' * (not is_left_out)}The study needs your key."
        return NextStep(f"{so_far} You are not done yet. Come back {closes}, to open the sum.", Need.RETURN, due)
    so_far = f"{now} is going on without you." if is_left_out else f"{now} needs nothing more from you."
    if notice.round + 1 < notice.rounds:
        following = f"Come back for round {notice.round + 2}, which opens {closes}."
        return NextStep(f"{so_far} You are not done yet. {following}", Need.RETURN, due)
    if is_left_out:
        text = f"{so_far} It is the last, so ask the operator to add a round if your present labels are to count."
        return NextStep(text, Need.CHECK, due)
    unless = " unless the operator asks you to" * bool(notice.holders)
    return NextStep(f"{so_far} That was your last update, and you need not come back{unless}. Thank you.", Need.NOTHING)


def helper_step(notice: "Notice") -> NextStep | None:
    """For a helper of whom nothing is asked. None in a state that passes quickly."""
    if notice.state == State.FINISHED:
        again = "If the operator adds to it, or someone withdraws, you are asked to run this again."
        return NextStep(f"{OVER} {again} Once it is closed for good, delete your state folder.", Need.ENDED)
    text = f"Your key is registered, and no sum is ready to be opened. {occasion(notice)} is waiting for annotators."
    if notice.state == State.SCORING:
        text = "The study is scoring its final model, and is about to end."
    return None if notice.state == State.AVERAGING else NextStep(text, Need.RETURN, notice.due or None)
