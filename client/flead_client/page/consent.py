"""What an annotator with a kit is told before they agree to take part."""

from flead_client import wording
from flead_common.page import consent
from flead_common.study.kit import Kit, Terms

_WHO_SEES = {
    "secure": "Both are masked, so that the operator can read only the sum over three or more annotators. The sum "
    "can still hint at your label for an item that few others label.",
    "plain": "Neither is masked in this study, and the operator can work out many of your labels from them. Take part "
    "only if you trust the operator with your views.",
}


def _what_leaves(terms: Terms) -> list[str]:
    if not terms.one_visit:
        sent = (
            "The change that your labels make to the model, and totals that say how well the model does on your items. "
            f"{_WHO_SEES[terms.privacy]}"
        )
    else:
        sent = consent.MASKED_SUM if terms.privacy == "secure" else f"One sum of your answers. {consent.UNMASKED}"
    progress = "How many items you have labelled so far, when you are connected, and whether you have finished."
    return consent.what_leaves(terms, sent, progress)


def _who_holds_the_keys(kit: Kit) -> list[str]:
    you = "You are chosen to hold a key." if kit.name in kit.holders else "You may be chosen to hold a key."
    duty = (
        "A key holder must come back after the others have sent, and again if answers come late or someone leaves. "
        "There is no model until they do."
        if kit.terms.one_visit
        else "A key holder must come back in each round, after the others have sent, and leave FLEAD open for a "
        "moment. No round can close until they do."
    )
    return [
        *consent.who_holds_the_keys(wording.expected_holders(kit)),
        f"{you} {duty} This page tells you if you hold a key, and when to come.",
    ]


def _after_labelling(terms: Terms) -> list[str]:
    if not terms.one_visit:
        return [
            f"Your computer downloads a model ({terms.model.title}), and trains it on your labels once you say that "
            "you have finished, or a deadline is near. It may be busy for some minutes.",
            "At the end you get the model that the whole group trained.",
        ]
    return [
        consent.NOT_SENT_UNTIL_DONE,
        consent.SENT_ONCE + f" {consent.LATE}" * (terms.privacy == "secure"),
        "At the end you can see where the group's model differs from you.",
    ]


def consent_form(kit: Kit) -> dict[str, object]:
    """The form that the page shows to the owner of `kit`."""
    terms = kit.terms
    is_noised = terms.one_visit and terms.privacy == "secure"
    sections = {
        "What you do": [consent.task_in_words(terms), *_after_labelling(terms)],
        "What stays on this computer": ["Your labels. This page runs on your own computer, and not on a web site."],
        "What leaves it": _what_leaves(terms),
        "What the operator can learn": [
            *[consent.bound(terms), consent.not_bounded(terms)] * is_noised,
            *consent.group_notice(kit.group),
        ],
        "If the study takes one visit": wording.if_one_visit(kit),
        "Who holds the keys": _who_holds_the_keys(kit) if terms.privacy == "secure" else [],
        "You can change your mind": [consent.LEAVING, *[consent.WITHDRAWAL] * is_noised],
    }
    origin = f"Its operator, who sent you the kit, runs the server at {kit.address}. Nothing is sent until you agree."
    return consent.form(kit.name, origin, sections, wording.promise(kit))
