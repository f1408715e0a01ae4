"""The public sets: who made them, on what terms, and where their files are."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files

from flead_common.errors import UserError, did_you_mean

NO_LICENCE = "none stated"
POOLED = "pooled"


@dataclass(frozen=True)
class RemoteFile:
    """A file in a GitHub repository, at a fixed commit."""

    file: str
    """Where it is written, below the data folder."""
    repository: str
    commit: str
    path: str
    """Empty for an archive of the whole repository."""
    sha256: str


@dataclass(frozen=True)
class Dataset:
    """A public data set, with its credit and licence."""

    name: str
    about: str
    credit: str
    licence: str
    sources: tuple[RemoteFile, ...]
    example: tuple[str, ...] = ()
    """A file to try first, and the flags that it needs."""
    note: str = ""


_SOURCES = [
    RemoteFile(file, origin.partition("@")[0], origin.partition("@")[2], *entry)
    for origin, entries in tomllib.loads(files(__package__).joinpath("sources.toml").read_text("utf-8")).items()
    for file, entry in entries.items()
]


def _under(start: str) -> tuple[RemoteFile, ...]:
    return tuple(source for source in _SOURCES if source.file.startswith(start))


def _lewidi(name: str, about: str, credit: str, start: str, *flags: str, note: str = "") -> Dataset:
    credit = f"{credit}, as released by the LeWiDi {start[6:10]} shared task"
    return Dataset(name, about, credit, NO_LICENCE, _under(start), (f"{start}_train.json", *flags), note)


_OFFENSIVE = "It holds offensive text."
_ALL = (
    Dataset(
        "sentimp",
        "Sentiment of politicians' tweets, English and Spanish",
        "Rodríguez-Barroso et al. 2024",
        "CC BY-SA 4.0",
        _under("sentimp/"),
        ("sentimp/uk_extended_without_discarded.csv",),
        "sp_extended_without_discarded.csv needs --alias=--1=-1 for a typo, and the full files need --discard=x.",
    ),
    Dataset(
        "convabuse",
        "Abuse towards chatbots, on five levels",
        "Cercas Curry et al. 2021",
        "CC BY 4.0",
        _under("convabuse/"),
        ("convabuse/ConvAbuseEMNLPfull.csv", "--ordered"),
        _OFFENSIVE,
    ),
    _lewidi("hs-brexit", "Hate speech in tweets", "Akhtar et al. 2021", "lewidi2023/HS-Brexit", note=_OFFENSIVE),
    _lewidi(
        "convabuse-2023", "ConvAbuse, with splits", "Cercas Curry et al. 2021", "lewidi2023/ConvAbuse", note=_OFFENSIVE
    ),
    _lewidi(
        "md-agreement",
        "Offensive tweets, 819 annotators",
        "Leonardelli et al. 2021",
        "lewidi2023/MD-Agreement",
        note=_OFFENSIVE,
    ),
    _lewidi("paraphrase", "Pairs of questions, rated -5 to 5", "MaiNLP", "lewidi2025/Paraphrase", "--ordered"),
    _lewidi("csc", "Sarcasm in replies, rated 1 to 6", "Jang and Frassinelli 2024", "lewidi2025/CSC", "--ordered"),
    Dataset(
        "gimpel-pos",
        "Parts of speech in tweets, 177 annotators",
        "Gimpel et al. 2011; Hovy et al. 2014",
        NO_LICENCE,
        _under("gimpel_pos/"),
        (f"gimpel_pos/{POOLED}/train.csv", "--task", "token_tagging"),
    ),
    Dataset(
        "labelme",
        "Scenes as feature vectors, 59 annotators",
        "Rodrigues and Pereira 2018",
        NO_LICENCE,
        _under("labelme/"),
        (f"labelme/{POOLED}/train.csv", "--task", "features"),
    ),
    Dataset(
        "humour",
        "Which of two texts is funnier",
        "Simpson et al. 2019",
        "Apache-2.0",
        _under("humour/"),
        (f"humour/{POOLED}/train.csv", "--task", "preference"),
    ),
    Dataset(
        "cifar10h",
        "Votes on CIFAR-10's test images",
        "Peterson et al. 2019; the images are Krizhevsky's CIFAR-10",
        "CC BY-NC-SA 4.0",
        _under("cifar10h/"),
        (f"cifar10h/{POOLED}/train.csv", "--task", "images"),
        note="The images are lossy JPEG copies. Their match to the votes is sure for the class, but only weakly "
        "confirmed within a class: say so beside any soft score.",
    ),
    Dataset(
        "exports",
        "Samples from Label Studio, doccano and Prodigy",
        "HumanSignal, CGunal7, doccano and Explosion",
        "that of each repository",
        _under("exports/"),
    ),
)
DATASETS: Mapping[str, Dataset] = {dataset.name: dataset for dataset in _ALL}


def named(name: str) -> list[Dataset]:
    """The data sets that `name` stands for: one set, those that share a folder such as lewidi2023, or `all`."""
    key = name.strip().casefold().replace("_", "-")
    if key in DATASETS:
        return [DATASETS[key]]
    if found := [one for one in DATASETS.values() if key in ("all", one.sources[0].file.partition("/")[0])]:
        return found
    raise UserError(f"There is no data set '{name}'.{did_you_mean(key, DATASETS)} The sets are {', '.join(DATASETS)}.")
