"""Public sets whose files are no tables of labels, rewritten as pooled files that every command reads.

CIFAR-10H also needs two files that no repository holds as they are. Each is rebuilt to the same bytes every time.
"""

import csv
import io
import random
import re
import tarfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from python_calamine import CalamineWorkbook

from flead_common.items.annotations import Choice, Texts, Word
from flead_common.seeds import derive_seed
from flead_common.tables.inputs.word_rows import sentence_of
from flead_common.tables.item_cells import item_table
from flead_common.tables.sheets import write_csv

_IMAGE = re.compile(r"[^/]+/test/([a-z]+/[0-9]{4}\.jpg)")
_LARGEST_IMAGE = 2**16
_PATH = re.compile(rb"/([a-z]+)/test_batch_index_([0-9]+)\.png")


def pack_images(repository: bytes) -> bytes:
    """The test images in an archive of a whole repository, as a tar with no dates or owners."""
    images = {}
    with tarfile.open(fileobj=io.BytesIO(repository), mode="r:*") as archive:
        for member in archive:
            name = _IMAGE.fullmatch(member.name)
            if name and member.isfile() and member.size < _LARGEST_IMAGE and (file := archive.extractfile(member)):
                images[name[1]] = file.read()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path in sorted(images):
            entry = tarfile.TarInfo(path)
            entry.size = len(images[path])
            archive.addfile(entry, io.BytesIO(images[path]))
    return packed.getvalue()


def index_images(paths: bytes) -> bytes:
    """The image for each row of the counts, from a list that gives each test image's number and class.

    The JPEG copies are numbered within their class, and are taken to keep the test set's order.
    """
    classes = {int(number): name.decode() for name, number in _PATH.findall(paths)}
    lines, seen = ["test_index,class,jpeg\n"], Counter[str]()
    for number, name in sorted(classes.items()):
        lines.append(f"{number},{name},{name}/{seen[name]:04}.jpg\n")
        seen[name] += 1
    return "".join(lines).encode()


_Row = tuple[object, Texts, Sequence[object]]
"""An id, an item, and the cells that follow it."""

_TAGS = ("ADJ", "ADP", "ADV", "CONJ", "DET", "NOUN", "NUM", "PRON", "PRT", ".", "VERB", "X")
"""In the order of dh.xlsx's numbers, and as the crowd's file spells them."""
_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


def _write(out: Path, task: str, after: Sequence[str], splits: Mapping[str, Sequence[_Row]]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name, rows in splits.items():
        header, cells = item_table([item for _, item, _ in rows], task, out)
        table = ([identity, *item, *rest] for (identity, _, rest), item in zip(rows, cells, strict=True))
        write_csv(out / f"{name}.csv", ["id", *header, *after], table)


def _tab_separated(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text(encoding="utf-8").split("\n") if line]


def _assign_splits(names: Iterable[str], shares: Mapping[str, float]) -> dict[str, str]:
    """Each name's split. It depends on the names alone, so everyone who converts a set gets the same files."""
    order = sorted(names, key=lambda name: derive_seed("split", name))
    splits = [split for split, share in shares.items() for _ in range(round(share * len(order)))]
    return dict(zip(order, [*splits, *["train"] * len(order)], strict=False))


def gimpel(source: Path, out: Path) -> None:
    """Convert the part-of-speech tags. The tokens '@USER' and 'URL' are not items, since a rule tagged them."""
    header, *sheet = CalamineWorkbook.from_path(source / "dh.xlsx").get_sheet_by_index(0).to_python()
    facts = [row for cells in sheet if (row := dict(zip(header, map(str, cells), strict=True)))["source"] == "gimpel"]
    # The words come from the crowd's file, since the workbook took '=D' and its like for formulas.
    tokens = zip(facts, _tab_separated(source / "gimpel_crowdsourced-tf.tsv"), strict=True)
    words: dict[str, list[_Row]] = defaultdict(list)
    homes: dict[str, str] = {}
    for (_, part), group in groupby(tokens, lambda token: (token[0]["id_sent"], token[0]["set"])):
        members, split = list(group), "train" if part == "trn" else "dev"
        sentence = sentence_of((line[1] for _, line in members), "Gimpel")
        if homes.setdefault(sentence, split) != split:
            continue
        for position, (fact, (identity, _, slots, _)) in enumerate(members, 1):
            tags, gold = slots.split(","), _TAGS[int(float(fact["gold"]))]
            given = [] if all(tags) else [(f"worker_{slot}", tag, gold) for slot, tag in enumerate(tags, 1) if tag]
            words[split] += [(int(identity), Word(sentence, str(position)), rest) for rest in given]
    spans = {
        f"spans-{split}": [(identity, Word(*word).as_span, rest) for identity, word, rest in rows]
        for split, rows in words.items()
    }
    after = ("annotator", "label", "gold")
    _write(out, "token_tagging", after, words)
    _write(out, "span_classification", after, spans)


def humour(source: Path, out: Path) -> None:
    """The texts are split 60:20:20, as in SemEval-2021 Task 12. A pair whose texts fall apart is left out."""
    texts = {identity: text for identity, _, text in _tab_separated(source / "item_scores.txt")}
    home = _assign_splits(texts, {"dev": 0.2, "test": 0.2})
    wins = Counter(tuple(line.split(",")) for line in (source / "pairs.csv").read_text(encoding="utf-8").split())
    splits: dict[str, list[_Row]] = {"train": [], "dev": [], "test": []}
    for pair in sorted({tuple(sorted(pair)) for pair in wins}):
        # The ids were given out winner first, so their order would hint at the answer.
        first, second = random.Random(derive_seed("order", pair)).sample(pair, 2)
        if home[first] == home[second]:
            counts = (wins[first, second], wins[second, first])
            splits[home[first]].append((f"{first}/{second}", Choice(texts[first], texts[second]), counts))
    _write(out, "preference", ("votes_first", "votes_second"), splits)


def labelme(source: Path, out: Path) -> None:
    """Only the training images have the crowd's labels. The others have the gold label alone."""
    answers = np.loadtxt(source / "answers.txt", dtype=int, ndmin=2)
    for split, part in (("train", "train"), ("dev", "valid"), ("test", "test")):
        vectors = np.load(source / f"LabelMe_VGG_avg_{part}.npy").astype(np.float32)
        golds = (source / f"LabelMe_Z_{part}.txt").read_text(encoding="utf-8").split()
        crowd = answers.tolist() if split == "train" else [[]] * len(golds)
        rows = [
            (f"{split}-{at}", (" ".join(map(str, vector)),), [*("" if vote < 0 else vote for vote in votes), gold])
            for at, (vector, votes, gold) in enumerate(zip(vectors, crowd, golds, strict=True))
        ]
        people = [f"annotator_{slot}" for slot in range(1, len(crowd[0]) + 1)]
        _write(out, "features", [*people, "gold"], {split: rows})


def cifar10h(source: Path, out: Path) -> None:
    """Each class is split 70:10:20, as in SemEval-2021 Task 12."""
    counts = np.load(source / "cifar10h-counts.npy")
    with (source / "index_derived.csv").open(encoding="utf-8", newline="") as file:
        index = {row["jpeg"]: (int(row["test_index"]), row["class"]) for row in csv.DictReader(file)}
    (out / "images").mkdir(parents=True, exist_ok=True)
    with tarfile.open(source / "cifar10_test_jpeg.tar") as archive:
        for member in archive:
            if member.name in index and (image := archive.extractfile(member)):
                (out / "images" / f"{index[member.name][0]}.jpg").write_bytes(image.read())
    home: dict[str, str] = {}
    for label in _CLASSES:
        home |= _assign_splits((name for name, (_, gold) in index.items() if gold == label), {"dev": 0.1, "test": 0.2})
    splits: dict[str, list[_Row]] = {"train": [], "dev": [], "test": []}
    for name, (number, gold) in index.items():
        splits[home[name]].append((number, (f"images/{number}.jpg",), [*counts[number].tolist(), gold]))
    _write(out, "images", [*(f"votes_{label}" for label in _CLASSES), "gold"], splits)


CONVERSIONS: Mapping[str, Callable[[Path, Path], None]] = {
    "gimpel_pos": gimpel,
    "humour": humour,
    "labelme": labelme,
    "cifar10h": cifar10h,
}
"""Each takes the folder of the set's published files, and the folder to write to, which may be the same."""
