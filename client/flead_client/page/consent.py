"""What an annotator is told before they agree to take part."""

from flead_client import wording
from flead_common.study.kit import Kit, Terms

_WHO_SEES = {
    "secure": "Both are masked, so that the operator can read only the sum over three or more annotators. The sum "
    "can still hint at your label for an item that few others label.",
    "plain": "Neither is masked in this study, and the operator can work out many of your labels from them. Take part "
    "only if you trust the operator with your views.",
}
_NOISE = "Your computer first swaps some of your labels in secret, so that nobody can be sure of any one of them."


def _what_leaves(terms: Terms) -> list[str]:
    open_sample = (
        f"Your votes on {terms.open_sample:,} items, which are marked “Open sample”. The operator sees only the totals "
        "of three or more annotators. If you all agree, that shows your label too. These totals stay if you leave."
    )
    if not terms.one_visit:
        sent = [
            "The change that your labels make to the model, and totals that say how well the model does on your items. "
            f"{_WHO_SEES[terms.privacy]}"
        ]
    elif terms.privacy == "secure":
        sent = [
            "One masked sum of your answers. The operator can read only the total over three or more annotators, with "
            "random noise added."
        ]
    else:
        sent = [f"One sum of your answers. {wording.UNMASKED}"]
    return [
        *sent,
        *[_NOISE] * (terms.label_epsilon is not None),
        "How many items you have labelled so far, when you are connected, and whether you have finished.",
        *[open_sample] * bool(terms.open_sample),
    ]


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
        f"Only the study's key holders can take the masks off a sum. {wording.expected_holders(kit)}",
        "If the operator and all the key holders worked together, they could read what you alone sent, and work out "
        "many of your labels from it. One key holder who refuses is enough to prevent that. You still trust the "
        "operator not to pose as a key holder, or as other annotators.",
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
        "No answer is sent until you say that you are done. Sending takes a moment, and no model is downloaded.",
        wording.SENT_ONCE + f" {wording.LATE}" * (terms.privacy == "secure"),
        "At the end you can see where the group's model differs from you.",
    ]


def consent_form(kit: Kit) -> dict[str, object]:
    terms = kit.terms
    is_noised = terms.one_visit and terms.privacy == "secure"
    how_many = "any number" if terms.has_label_sets else "one"
    sections = {
        "What you do": [
            f"You give each {'image' if terms.task == 'images' else 'item'} {how_many} of these labels: "
            f"{', '.join(terms.labels)}. You can also say that you are unsure, or skip it.",
            *_after_labelling(terms),
        ],
        "What stays on this computer": ["Your labels. This page runs on your own computer, and not on a web site."],
        "What leaves it": _what_leaves(terms),
        "What the operator can learn": [wording.bound(terms), wording.not_bounded(terms)] * is_noised,
        "If the study takes one visit": wording.if_one_visit(kit),
        "Who holds the keys": _who_holds_the_keys(kit) if terms.privacy == "secure" else [],
        "You can change your mind": [
            "You can leave at any time, and need give no reason. The operator is then asked to delete every model "
            "that your labels shaped. Models that were already handed out cannot be recalled.",
            *[wording.WITHDRAWAL] * is_noised,
        ],
    }
    return {
        "invitation": f"You are invited, as {kit.name}, to a study that trains a model on several people's labels. "
        f"Its operator, who sent you the kit, runs the server at {kit.address}. Nothing is sent until you agree.",
        "terms": [{"title": title, "points": points} for title, points in sections.items() if points],
        "in_full": wording.promise(kit),
    }
