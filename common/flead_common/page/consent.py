"""The wording of consent that kits and links share, and the consent form of a link."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from flead_common.seeds import digest
from flead_common.study.kit import Terms
from flead_common.study.label_noise import LabelNoise
from flead_common.study.settings import PRIVACY

SENT_ONCE = (
    "Changing an answer that was sent does not send it again. Answers that you add later are sent when you say again "
    "that you are done."
)
UNMASKED = (
    "The sum is not masked and has no noise, so the operator can work out many of your answers from it. Take part "
    "only if you trust the operator with your views."
)
WITHDRAWAL = (
    "If you withdraw after your sum was opened in a total, the key holders open yours alone, with twice the noise, so "
    "that the operator can subtract it. The limit on what the operator can learn allows for that."
)
LATE = "Answers that come after a total has been opened enter the model only once three annotators have sent more."
MASKED_SUM = (
    "One masked sum of your answers. The operator can read only the total over three or more annotators, with random "
    "noise added."
)
NOT_SENT_UNTIL_DONE = (
    "No answer is sent until you say that you are done. Sending takes a moment, and no model is downloaded."
)
COLLUSION = (
    "If the operator and all the key holders worked together, they could read what you alone sent, and work out many "
    "of your labels from it. One key holder who refuses is enough to prevent that. You still trust the operator not "
    "to pose as a key holder, or as other annotators."
)
LEAVING = (
    "You can leave at any time, and need give no reason. The operator is then asked to delete every model that your "
    "labels shaped. Models that were already handed out cannot be recalled."
)
ASKED_AGAIN = "The consent form has changed. Your labels are kept, and nothing more is sent until you agree to it."
_SWAPS = "Your computer first swaps some of your labels in secret, so that nobody can be sure of any one of them."
_CODE = (
    "This page's code comes from the operator at each visit, so you trust them to serve a page that does what this "
    "form says. Installing FLEAD and using 'flead join' avoids that. For that, ask the operator for a kit."
)
_KEPT = (
    "Your labels. They are kept in this browser only, where anyone who uses it can see them. A private window forgets "
    "them, and Safari may after seven days, so save a backup file if you pause. No item is timed."
)
_RANGE_CHECK = (
    "Before a total is opened, the key holders answer for each person's sum alone, under 100 times the noise, so that "
    "garbage can be left out. The limit allows for that."
)
_CHECKS = (
    "Some items are attention checks, with a known answer. Only whether you passed or failed those that you answered "
    "is sent, and the operator "
    "may leave your answers out if you failed."
)
_SIGNUP = (
    "Anyone can sign up, also twice, so the others in your total may be one person, or the operator. Only the limit "
    "for one answer then holds. No item of yours is in an open sample."
)


def promise_on_rounds(terms: Terms) -> list[str]:
    """Exactly what each round sends, and what protects it."""
    by_class = " For each label: how often you gave it, the model chose it, and both did." * terms.class_counts
    masked = " All of it is masked, so that only the group's totals can be read." * (terms.privacy == "secure")
    return [
        "Sent in each round: your update, which is the change that your labels made to the model, and how many items "
        "you trained on. Also totals over the items that are held out to test the model: how many there are, how many "
        "it got right, and how far off it was (its loss), as it is and at three other levels of confidence."
        f"{by_class}{masked}",
        f"This study's privacy level is called '{terms.privacy}'. {PRIVACY[terms.privacy]}",
    ]


def promise_on_one_visit(terms: Terms, *, is_link: bool = False) -> list[str]:
    """Exactly what one visit sends, and what protects it."""
    each = (
        "The server gives each text a short list of numbers, and your computer adds these up for each label and for "
        "'unsure'. It downloads no model."
        if terms.has_texts
        else "Your computer turns each item into a short list of numbers, and adds these up for each label and for "
        "'unsure'. The sum also has their products and lengths, which describe your items as a whole."
    )
    may_have_sheet = terms.has_texts and not is_link
    when = "you say that you are done" + ", or your label file has an answer for every item" * may_have_sheet
    sent = f"Sent once {when}: one sum of your answers, and how many answers are in it. {each}"
    if terms.privacy != "secure":
        return [sent, f"This study's privacy level is called '{terms.privacy}'. {UNMASKED}", SENT_ONCE]
    return [
        sent,
        "The sum is masked. The study's key holders open only a total over three or more annotators, and first add "
        f"random noise to it. {bound(terms)}",
        not_bounded(terms),
        f"{SENT_ONCE} {LATE}",
        WITHDRAWAL,
    ]


def bound(terms: Terms) -> str:
    """Odds of one to one grow to e^epsilon to one at most. The percentage is rounded up."""
    sure = math.ceil(1000 / (1 + math.exp(-terms.epsilon))) / 10
    limit = f"could become at most {sure:g}% sure" if sure < 100 else "could still become all but certain"
    return (
        "The noise limits what the operator can learn of your answer to any one item, 'unsure' included. Someone who "
        f"knew all your other answers, and thought two answers equally likely, {limit} which you gave. This is "
        f"differential privacy with epsilon {terms.epsilon:g} and delta {terms.delta:g}: roughly, the limit fails with "
        f"a chance of 1 in {1 / terms.delta:,.0f}. It holds as long as one key holder is honest, and "
        "the holders stay the same. If new ones need your answers again, you are told the weaker limit."
    )


def not_bounded(terms: Terms) -> str:
    """What differential privacy does not cover in one visit."""
    votes = ", your votes on the open sample" * bool(terms.open_sample)
    return (
        f"The noise does not hide how many items you answered{votes}, or your overall leaning, such as giving one "
        "label more often than others do. The operator may estimate that leaning, above all if few others have your "
        "items."
    )


def promise_on_texts(terms: Terms) -> list[str]:
    """What the operator sees in a study that hands out its texts."""
    progress = (
        "The study sends you your share of its texts. The operator sees how many of them you have labelled, and "
        "whether you are done, but not which labels you gave."
    )
    open_sample = (
        f"In each batch of texts, up to {terms.open_sample:,} are an open sample, and are marked. For each, the "
        "operator learns how many annotators chose each label or 'unsure', in one sum over three or more of you. If "
        "all choose the same, that shows your choice too. No noise is added to these votes, and the totals stay if you "
        "withdraw."
    )
    return [progress] * terms.has_texts + [open_sample] * bool(terms.open_sample)


def task_in_words(terms: Terms) -> str:
    """What an annotator does with each item."""
    item = "image" if terms.task == "images" else "item"
    how_many = "any number" if terms.label_type.takes_several else "one"
    return (
        f"You give each {item} {how_many} of these labels: {', '.join(terms.labels)}. "
        "You can also say that you are unsure, or skip it."
    )


def what_leaves(terms: Terms, sent: str, progress: str) -> list[str]:
    """The points on what leaves the annotator's machine. `sent` describes the upload, and `progress` the counts."""
    open_sample = (
        f"Your votes on the items that are marked “Open sample”, up to {terms.open_sample:,} in each batch. The "
        "operator sees only the totals of three or more annotators. If you all agree, that shows your label too. These "
        "totals stay if you leave."
    )
    return [sent, *[_SWAPS] * (terms.label_epsilon is not None), progress, *[open_sample] * bool(terms.open_sample)]


def who_holds_the_keys(holders: str) -> list[str]:
    """The points on key holders. `holders` says who they are."""
    return [f"Only the study's key holders can take the masks off a sum. {holders}", COLLUSION]


def form(name: str, origin: str, sections: Mapping[str, Sequence[str]], in_full: Sequence[str]) -> dict[str, object]:
    """A consent form as the page takes it.

    Args:
        name: Who is invited, or "" if they have no name yet.
        origin: A sentence or two on who runs the study.
        sections: The points under each heading. A section with none is left out.
        in_full: The exact account of what is sent.
    """
    invited = (
        f"You are invited{f', as {name},' * bool(name)} to a study that trains a model on several people's labels."
    )
    titled = [{"title": title, "points": points} for title, points in sections.items() if points]
    return {"invitation": f"{invited} {origin}", "terms": titled, "in_full": in_full}


def group_notice(group: str | None) -> list[str]:
    """What a member of `group` is told. Nothing for someone who is in none."""
    notice = (
        f"You are in the group “{group}”. Its answers are added up apart from the others', so the operator learns this "
        "group's view, gets a model of it, and may publish how it differs from other groups. That takes three or more "
        "of you, and your own answers keep their protection. In a small group, or one that agrees, its view says much "
        "about yours."
    )
    return [notice] * bool(group)


def link_consent(
    terms: Terms,
    name: str,
    holders: Sequence[str],
    *,
    is_signup: bool,
    has_checks: bool,
    group: str = "",
    own_form: str = "",
) -> dict[str, object]:
    """The consent form of someone who labels from a link.

    Args:
        terms: The study's terms.
        name: The person's name, or "" before they have signed up.
        holders: The key holders' names, as far as they are known.
        is_signup: Whether they come by the address that anyone may use.
        has_checks: Whether the study has attention checks.
        group: The person's group, if any.
        own_form: The version of the study's own form, if it has one.

    Returns:
        The form, and its `version`. That changes with what is agreed to, and not with the names in it.
    """
    version = digest("link", terms.fingerprint, is_signup, has_checks, group)[:16] + own_form
    terms, noise = replace(terms, open_sample=0) if is_signup else terms, LabelNoise.of(terms)
    who = " and ".join(holders) or "a helper whom the operator invites, or else two annotators who have installed FLEAD"
    progress = "The times at which you have this page open. When you finish, how many items you have answered."
    sections = {
        "What you do": [task_in_words(terms), NOT_SENT_UNTIL_DONE, f"{SENT_ONCE} {LATE}"],
        "What stays in this browser": [_KEPT, _CODE],
        "What leaves it": [
            *what_leaves(terms, MASKED_SUM, progress),
            *[_CHECKS] * has_checks,
            *["Your worker id, if the address that brought you here has one. The operator stores it."] * is_signup,
            "Your network address, which the operator's proxy sees, as any web site does.",
        ],
        "What the operator can learn": [
            bound(terms),
            not_bounded(terms),
            _RANGE_CHECK,
            *[_SIGNUP] * is_signup,
            *group_notice(group),
        ],
        "Who holds the keys": who_holds_the_keys(
            f"The keys are held by {who}. This page names them under “Your part”, and tells you if they change."
        ),
        "You can change your mind": [f"{LEAVING} To leave later, open this page again.", WITHDRAWAL],
    }
    swaps = [noise.explanation.removesuffix(" Your file is not changed.")] if noise else []
    in_full = [*promise_on_one_visit(terms, is_link=True), *swaps, *promise_on_texts(terms)]
    return form(name, "This page comes from its operator.", sections, in_full) | {"version": version}
