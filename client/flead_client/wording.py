"""What the client tells its annotator about the study, and about what it sends."""

from flead_common.frames import Notice
from flead_common.kit import Kit
from flead_common.label_noise import LabelNoise
from flead_common.messages import Answer
from flead_common.protocol import REJECTIONS, Outcome, State
from flead_common.settings import PRIVACY


def promise(kit: Kit) -> list[str]:
    noise = LabelNoise.of(kit.terms)
    masked = " All of it is masked, so that only the group's totals can be read." * (kit.terms.privacy == "secure")
    return [
        "Stays on this computer: your texts, your labels, your file and its name, and any error message.",
        "Sent in each round: your update, which is the change that your labels made to the model, and how many items "
        "you trained on. Also totals over the items that are held out to test the model: how many there are, how many "
        f"it got right, and how far off it was (its loss), as it is and at three other levels of confidence.{masked}",
        f"This study's privacy level is called '{kit.terms.privacy}'. {PRIVACY[kit.terms.privacy]}",
        *([noise.explanation] if noise else []),
    ]


def occasion(notice: Notice) -> str:
    return "The final model" if notice.round >= notice.rounds else f"Round {notice.round + 1} of {notice.rounds}"


def contents(answer: Answer) -> str:
    """All that an answer holds."""
    if answer.outcome == Outcome.READY:
        return f"only that this client is ready, and has {'' if answer.has_scores else 'no '}held-out scores to add"
    sums = answer.sums
    others = "".join(f", {loss:.3f}" for loss in sums.tempered)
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
    if outcome == Outcome.READY:
        return "you are ready. Stay connected: the secure sum needs everyone online together."
    if outcome == sent:
        return f"the server knows that this client {outcome.meaning}."
    return f"the server did not use the answer, because {outcome.meaning}."


def idle(notice: Notice) -> str:
    """Why nothing is asked of this annotator at the moment. Empty for a state that passes quickly."""
    return {
        State.WAITING_FOR_ANNOTATORS: "The study is waiting for more annotators to be invited.",
        State.TRAINING: f"{occasion(notice)} needs nothing more from you.",
        State.BETWEEN_ROUNDS: f"{occasion(notice)} has not opened yet. Labels that you add now will be in it.",
        State.PAUSED: "The operator has paused the study.",
    }.get(notice.state, "")
