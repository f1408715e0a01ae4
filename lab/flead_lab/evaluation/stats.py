"""What a pooled file holds, and how far its annotators agree."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache

import numpy as np

from flead_common.errors import UserError
from flead_common.items.annotations import Picture, Span, Texts, Word
from flead_common.scoring.sums import defined
from flead_common.scoring.votes import krippendorff_alpha
from flead_common.study.labels import positions
from flead_common.tables import ReadReport
from flead_lab.evaluation.agreement import Agreement, Pairs, alpha, kappa_caveats, shared_counts
from flead_lab.evaluation.label_types import NO_GOLD, Ints
from flead_lab.evaluation.results import Corpus
from flead_lab.files import Labels, read_for

_MTLD_THRESHOLD = 0.72
_VECTOR = re.compile(r"-?[0-9][-+.e0-9]*+ [-+.e0-9 ]++")


@cache
def _word() -> re.Pattern[str]:
    # Python's \w leaves out combining marks, and would cut a Hindi or Thai word at every vowel.
    marks = "".join(sign for sign in map(chr, range(0x300, 0x2000)) if unicodedata.category(sign)[0] == "M")
    return re.compile(rf"\w[\w{marks}]*(?:'[\w{marks}]+)*")


def words(text: str) -> list[str]:
    """Runs of letters and digits, in lower case. An apostrophe inside a word belongs to it."""
    return _word().findall(unicodedata.normalize("NFKC", text).casefold().replace("’", "'"))


def _running_text(texts: Texts) -> Texts:
    """The running text of an item. An image or a feature vector has none."""
    if isinstance(texts, Word):
        return (texts.sentence,)
    if isinstance(texts, Span):
        return ("".join(texts),)
    return () if isinstance(texts, Picture) or _VECTOR.fullmatch(texts[0]) else texts


def _factors(tokens: Iterable[str]) -> float:
    """MTLD's factor count: how many stretches of `tokens` bring the share of distinct words down to the threshold."""
    factors, count, seen = 0, 0, set[str]()
    for token in tokens:
        count += 1
        if token not in seen:
            seen.add(token)
        elif len(seen) <= _MTLD_THRESHOLD * count:
            factors, count, seen = factors + 1, 0, set()
    return factors + ((1 - len(seen) / count) / (1 - _MTLD_THRESHOLD) if count else 0)


def mtld(tokens: Sequence[str]) -> float | None:
    """The measure of textual lexical diversity (McCarthy 2005), averaged over both directions of reading.

    It is the mean length of a stretch before its share of distinct words falls to 0.72. None if no word repeats.
    """
    forward, backward = _factors(tokens), _factors(reversed(tokens))
    return (len(tokens) / forward + len(tokens) / backward) / 2 if forward and backward else None


@dataclass(frozen=True)
class AnnotatorStats:
    labelled: int
    counts: dict[str, int]
    cohen_kappa: float | None
    """The mean of this annotator's kappas with the others."""


@dataclass(frozen=True)
class PairStats:
    first: str
    second: str
    shared: int
    agreement: float
    cohen_kappa: float | None


@dataclass(frozen=True)
class TextStats:
    items: int
    mean_words: float | None
    mtld: float | None


@dataclass(frozen=True, kw_only=True)
class Stats(Agreement):
    """What `stats` returns. None is a figure that the data does not define. docs/methods.md explains each one."""

    items: int
    annotators: int
    """0 if the file only counts votes."""
    labelled: int
    """How many labels there are, once an annotator's repeats of an item are merged."""
    repeats: int
    counts: dict[str, int] = field(repr=False)
    unlabelled: int
    shared_items: int
    """How many items have two labels or more. Agreement is measured on these."""
    unanimous: int
    ties: int
    gold: int
    kappa_pairs: int
    """How many pairs of annotators `cohen_kappa` is the mean of."""
    ordinal_alpha: float | None
    interval_alpha: float | None
    masi_alpha: float | None
    """Of label sets, with credit for their overlap. The other figures count two sets as agreeing only if equal."""
    label_agreement: dict[str, Agreement] = field(repr=False)
    """Of label sets, the agreement on whether each label belongs."""
    mean_words: float | None
    mtld: float | None
    by_label: dict[str, TextStats] = field(repr=False)
    """For each label, statistics of the items whose gold label, or else majority, it is."""
    by_annotator: dict[str, AnnotatorStats] = field(repr=False)
    pairs: tuple[PairStats, ...] | None = field(repr=False)
    reading: ReadReport = field(repr=False, compare=False)
    warnings: tuple[str, ...]


def _text_stats(items: Sequence[Sequence[str]], tokens: Mapping[str, list[str]]) -> TextStats:
    """A text that several items share counts once towards diversity."""
    length = sum(len(tokens[text]) for texts in items for text in texts)
    distinct = dict.fromkeys(text for texts in items for text in texts)
    running = [token for text in distinct for token in tokens[text]]
    return TextStats(len(items), length / len(items) if length else None, mtld(running))


def _named(labels: Iterable[str], counts: Ints) -> dict[str, int]:
    return dict(zip(labels, counts.tolist(), strict=True))


def _by_annotator(corpus: Corpus, pairs: Pairs) -> dict[str, AnnotatorStats]:
    given = np.zeros((len(corpus.annotators), len(corpus.answers)), np.int64)
    np.add.at(given, (corpus.votes[:, 1], corpus.votes[:, 2]), 1)
    by_label, kappas = (given @ corpus.multi_hot).astype(np.int64), pairs.kappa_by_annotator(len(given))
    return {
        name: AnnotatorStats(int(given[at].sum()), _named(corpus.labels, by_label[at]), defined(kappas[at]))
        for at, name in enumerate(corpus.annotators)
    }


def _each_pair(names: Sequence[str], pairs: Pairs) -> tuple[PairStats, ...]:
    columns = (pairs.first, pairs.second, pairs.shared, pairs.observed, pairs.kappa)
    return tuple(
        PairStats(names[first], names[second], shared, observed, defined(kappa))
        for first, second, shared, observed, kappa in zip(*(column.tolist() for column in columns), strict=True)
    )


def stats(pooled: Labels, *, ordered: bool = False, pairs: bool = False, seed: int = 0) -> Stats:
    """Count the labels in a pooled file, and measure how far its annotators agree.

    Args:
        pooled: Every annotator's labels: anything that `read` takes or returns.
        ordered: Whether the labels are a scale, which adds ordinal and interval alpha.
        pairs: Whether to list the agreement of every pair of annotators.
        seed: Breaks tied votes.
    """
    pooled = read_for({}, pooled)
    if not pooled.annotations:
        raise UserError("The file holds no annotator's labels. Check it, or name the column with --label-column.")
    corpus = Corpus.of(pooled, ordered=ordered)
    counts, truth, between = corpus.counts(), corpus.truth(seed), Pairs.of(corpus)
    shared, answers = shared_counts(corpus)
    scale, overlap = np.array(positions(corpus.labels)), corpus.label_type.overlap_distances(corpus.labels)
    won = corpus.label_type.multi_hot(truth, len(corpus.labels)).T == 1
    read = [_running_text(texts) for texts in corpus.texts]
    # Equal words share one string, which takes less memory and is hashed only once.
    tokens = {text: list(map(sys.intern, words(text))) for text in {text for texts in read for text in texts}}
    whole = _text_stats(read, tokens)
    return Stats(
        items=len(counts),
        annotators=0 if corpus.anonymous else len(corpus.annotators),
        labelled=len(corpus.votes),
        repeats=pooled.labelled - len(corpus.votes),
        counts=_named(corpus.labels, corpus.label_type.by_label(counts.sum(axis=0))),
        unlabelled=int((corpus.voters == 0).sum()),
        shared_items=len(shared),
        unanimous=int(((shared > 0).sum(axis=1) == 1).sum()),
        ties=int(((shared == shared.max(axis=1, keepdims=True)).sum(axis=1) > 1).sum()),
        gold=int((corpus.gold != NO_GOLD).sum()),
        **asdict(Agreement.of(corpus, between)),
        kappa_pairs=int((~np.isnan(between.kappa)).sum()),
        ordinal_alpha=krippendorff_alpha(counts, "ordinal", scale) if ordered else None,
        interval_alpha=krippendorff_alpha(counts, "interval", scale) if ordered else None,
        masi_alpha=None if overlap is None else alpha(shared, answers, overlap),
        label_agreement={label: Agreement.of(own, Pairs.of(own)) for label, own in corpus.questions().items()},
        mean_words=whole.mean_words,
        mtld=whole.mtld,
        by_label={
            label: _text_stats([read[item] for item in np.flatnonzero(own)], tokens)
            for label, own in zip(corpus.labels, won, strict=True)
        },
        by_annotator={} if corpus.anonymous else _by_annotator(corpus, between),
        pairs=_each_pair(corpus.annotators, between) if pairs else None,
        reading=pooled.account,
        warnings=(*pooled.warnings, *kappa_caveats(corpus, between)),
    )
