"""The test items that both FLEAD and the vote got wrong, as a report's folder keeps them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from flead_common.errors import UserError
from flead_common.items.annotations import item_key, shown
from flead_common.seeds import digest
from flead_lab.evaluation.inference import paired
from flead_lab.evaluation.metrics import Reference
from flead_lab.evaluation.results import VOTE, Results
from flead_lab.evaluation.summary import main_runs, scored
from flead_lab.evaluation.verdict import subject_of

FILE = "mistakes.json"
VERSION = 1


@dataclass(frozen=True)
class Mistake:
    key: str
    texts: list[str]
    gold: str
    predicted: dict[str, str]
    """Each of the two methods' label."""

    def row_id(self, label: str) -> str:
        """It tells nothing of the method. The letter keeps a spreadsheet from taking it for a number."""
        return "r" + digest("review", self.key, label)[:10]


def stored_mistakes(results: Results) -> str:
    """Of the first seed alone, in which each item is tested once."""
    corpus = results.corpus
    reference = Reference.of(corpus, results.seed)
    methods = scored(main_runs(results), reference)
    subject = subject_of(methods) or ""
    ours, theirs = paired(methods.get(subject, {}), methods.get(VOTE, {}))
    mistakes = []
    for key in sorted(key for key in ours if key[0] == min(ours)[0]):
        terms = (ours[key].terms["true"], ours[key].terms["predicted"], theirs[key].terms["predicted"])
        for item, *marks in zip(ours[key].items, *terms, strict=True):
            gold, one, other = map(corpus.named, marks)
            if gold not in (one, other):
                texts = corpus.texts[item]
                mistakes.append(Mistake(item_key(texts).hex(), list(shown(texts)), gold, {subject: one, VOTE: other}))
    stored = {"version": VERSION, "methods": [subject, VOTE] if ours else [], "mistakes": list(map(asdict, mistakes))}
    return json.dumps(stored, indent=1) + "\n"


def read_mistakes(report: Path) -> list[Mistake]:
    """`report` is the folder, or a file in it."""
    path = (report.parent if report.is_file() else report) / FILE
    if not path.is_file():
        raise UserError(f"{report} is not a report: it has no {FILE}. Give the folder that 'flead compare' wrote.")
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > VERSION:
            raise UserError(f"{path} was written by a newer FLEAD. Upgrade this one.")
        methods, mistakes = stored["methods"], [Mistake(**mistake) for mistake in stored["mistakes"]]
        if any(list(mistake.predicted) != methods or len(methods) != 2 for mistake in mistakes):
            raise ValueError
    except (ValueError, TypeError, KeyError):
        raise UserError(f"{path} is damaged. Run 'flead compare' again to write it anew.") from None
    if not methods:
        raise UserError(f"{report} does not set FLEAD against the vote. Compare with --methods flead,majority.")
    if not mistakes:
        raise UserError(f"In {report}, no test item is wrong under both methods, so there is nothing to review.")
    return mistakes
