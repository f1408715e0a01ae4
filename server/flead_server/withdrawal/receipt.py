"""The receipt of a withdrawal. It is for the annotator, so it names nobody else."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from flead_common.study.settings import Settings
from flead_common.tables.phrases import counted
from flead_server.events import timestamp
from flead_server.membership.ledger import Deletion, Withdrawal
from flead_server.storage.folder import StudyFolder

VERSION = 1
NO_RECALL = "Models already exported or sent to clients cannot be recalled."


def receipt_path(folder: StudyFolder, withdrawal: Withdrawal) -> Path:
    return folder.receipts / f"withdrawal-{withdrawal.number:04d}.txt"


def lost_rounds(loss: Deletion) -> str:
    first = loss.back_to + 1
    return f"round {first}" if first == loss.completed else f"rounds {first} to {loss.completed}"


def deletions(loss: Deletion) -> Iterator[str]:
    if loss.completed > loss.back_to and loss.sums is not None:
        yield "every model that rests on their answers"
    elif loss.completed > loss.back_to:
        yield f"the models and held-out scores of {lost_rounds(loss)}, with the server optimiser's state"
    if damaged := sum(name.startswith("damaged-") for name in loss.checkpoints):
        yield f"{counted(damaged, 'damaged checkpoint')} that had been set aside"
    for number in loss.final_scores:
        yield f"the final score of round {number}, a sum that may include theirs"
    if answers := sum(not name.endswith(".json") for name in loss.answers):
        yield f"{counted(answers, 'stored answer')} to the open {'round' if loss.sums is None else 'sum'}"


def about_texts(settings: Settings) -> Iterator[str]:
    if settings.has_texts:
        yield (
            "Their count of labels is deleted, and the texts that they had not labelled go to others. The study keeps "
            "which texts were dealt to them."
        )
    if settings.open_sample:
        yield (
            "If their votes are in the open sample's totals, those totals stay. They name nobody, and summing again "
            "without this annotator would reveal their votes."
        )


def _what_is_left(settings: Settings, loss: Deletion, lost_sums: int) -> str:
    if not loss.sums:
        start = f"the model of round {loss.back_to}" if loss.back_to else "its starting model"
        return (
            "The study's folder holds none of their updates or held-out scores, and no model that they influenced."
            + f" Training goes on from {start}, which owes nothing to them." * (loss.sums is None)
        )
    found = (
        "The study's folder holds no model that they influenced. When this was written, their answers were still in "
        f"{counted(loss.sums, 'stored sum')}."
    )
    if lost_sums >= loss.sums:
        return (
            f"{found} The server deletes every such sum whole as soon as it runs, and their upload is never opened "
            "alone. The operator can tell when it has been done."
        )
    how = (
        "as soon as the key holders have connected. For that they open this annotator's upload alone, under twice the "
        f"noise, which stays within the study's bound (epsilon {settings.epsilon:g}). A sum that cannot be mended is "
        "deleted whole"
        if settings.privacy == "secure"
        else "as soon as it runs"
    )
    return (
        f"{found} The server takes them out and deletes their upload {how}. No model is made of such a sum before "
        "that. The operator can tell when it has been done."
    )


def receipt(
    study: str, settings: Settings, withdrawal: Withdrawal, loss: Deletion, done_at: float, lost_sums: int
) -> str:
    """`lost_sums` is how many of the sums with their answers must be deleted whole."""
    paragraphs = [
        f"Every kit of theirs is revoked. {_what_is_left(settings, loss, lost_sums)}",
        f"{NO_RECALL} They may hold this annotator's work. Neither does a withdrawal reach backups of the study's "
        "folder, or the scores of the whole study that logs and monitoring have recorded.",
        *about_texts(settings),
        "The study keeps their name, the fingerprints of their kits, the time of any request to leave, and the audit "
        "log, which says when and from which address they connected, and in which rounds they took part.",
    ]
    deleted = [f"- {line}" for line in deletions(loss)] or ["- nothing, since nothing stored depended on them"]
    folders = [textwrap.fill(f"Checkpoints deleted: {', '.join(loss.checkpoints)}", 100, break_on_hyphens=False)]
    facts = (
        f"Study:     {study}\nAnnotator: {withdrawal.name}\n"
        f"Begun:     {timestamp(withdrawal.begun_at)}\nDone:      {timestamp(done_at)}"
    )
    parts = [f"FLEAD receipt of withdrawal {withdrawal.number} (format version {VERSION})", facts]
    parts += ["\n".join(["Deleted:", *deleted]), *(folders if loss.checkpoints else [])]
    return "\n\n".join([*parts, *(textwrap.fill(paragraph, 100) for paragraph in paragraphs)]) + "\n"
