"""A study's settings."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from flead_common.errors import UserError
from flead_common.study.addresses import Address
from flead_common.study.label_types import LabelType, label_type
from flead_common.study.labels import LabelRules
from flead_common.study.migration import SETTINGS_STEPS, newest
from flead_common.study.schema import (
    Rule,
    Seconds,
    choice,
    duration,
    flag,
    number,
    optional,
    setting,
    text,
    text_mapping,
    texts,
    whole,
)
from flead_common.study.tasks import DEFAULT_TASK, TASKS
from flead_common.study.training_config import START_HELP, STARTS, TrainingConfig

PRIVACY = {
    "plain": "The server sees each annotator's own update and totals. An operator who knows the texts can "
    "work out many of an annotator's labels from an update, so take part only with an operator you trust.",
    "secure": "The server sees only sums over three or more annotators, which the study's key holders open for it. To "
    "read one annotator's update it must cheat, or have the help of all the key holders or of all the others in "
    "the sum.",
}
SERVER_RATES = {"fedavg": 1.0, "fedavgm": 1.0, "fedadam": 0.003}
MOST_ANNOTATORS = 100_000
FEWEST_IN_A_SUM = 3
MOST_IN_A_SUM = 10_000
MOST_HOLDERS = 2
EPSILON, DELTA = 3.0, 1e-6
LARGEST_OPEN_SAMPLE = 10_000
LINK_SETTINGS = ("web_url", "web_bind", "items_each", "completion_code", "failed_checks")
_FOLLOWED = ("rounds", "holders", *LINK_SETTINGS)
_INHERITED_IF_EMPTY = ("learning_rate", "local_epochs", "server_learning_rate")


@Rule
def _version(value: object) -> int:
    """A file may name an earlier one, as one for `--settings` does that was copied from an older study."""
    whole(1, newest(SETTINGS_STEPS))(value)
    return newest(SETTINGS_STEPS)


@Rule
def _dialled(value: object) -> Address:
    address = Address.parse(value)
    if address.ip and address.ip.is_unspecified:
        raise ValueError("the name that annotators dial; to listen on every interface, set bind instead")
    return address


_address = Rule(Address.parse)


@Rule
def _public_url(value: object) -> str:
    """Browsers do cryptography only on a page that came over HTTPS, or from their own machine."""
    url = text(value).rstrip("/") + "/"
    if not re.fullmatch(r"(https://[^\s/?#@]+|http://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?)/[^\s?#]*", url):
        raise ValueError("an address that starts with https://, or with http://localhost")
    return url


@dataclass(frozen=True, kw_only=True)
class Agreed:
    """The settings that annotators agree to. One that is declared here is in study.yaml and in every kit's `Terms`."""

    labels: Annotated[tuple[str, ...], texts] = setting("The labels that annotators choose from. They are always text.")
    aliases: Annotated[Mapping[str, str], text_mapping] = setting(
        "Other spellings of a label, such as {pos: positive}.", factory=dict
    )
    discard: Annotated[tuple[str, ...], texts] = setting("Marks that mean 'leave this item out', such as [x].", ())
    task: Annotated[str, choice(*TASKS)] = setting(
        f"One of {', '.join(TASKS)}. Text classification takes one text or a pair.", DEFAULT_TASK
    )
    privacy: Annotated[str, choice(*PRIVACY)] = setting(
        " ".join(f"{level}: {text}" for level, text in PRIVACY.items()), "secure"
    )
    epsilon: Annotated[float, number(0.1, 100)] = setting(
        "Under secure, one visit's bound on what can be learnt of any one answer: (epsilon, delta)-differential "
        "privacy. Smaller is more private, and gives a weaker model.",
        EPSILON,
    )
    delta: Annotated[float, number(1e-12, 1e-2)] = setting("The chance that this bound fails.", DELTA)
    label_epsilon: Annotated[float | None, optional(number(0.1, 20))] = setting(
        "Label differential privacy: each client swaps some of its labels at random before it uses them. Smaller is "
        "more private, and costs more accuracy. Empty: no labels are swapped.",
        None,
    )
    class_counts: Annotated[bool, flag] = setting(
        "Whether annotators add counts by class to their held-out totals. Macro-F1, recall and the comparison with "
        "guessing need them.",
        True,
    )
    has_texts: Annotated[bool, flag] = setting(
        "Whether the study hands out its texts. 'flead init --texts' sets it.", False
    )
    open_sample: Annotated[int, whole(0, LARGEST_OPEN_SAMPLE)] = setting(
        "How many texts of the first batch, and at most how many of each later one, go to everyone and have their vote "
        "totals revealed through a secure sum. They measure agreement and test the model, and are never trained on.",
        0,
    )

    def __post_init__(self) -> None:
        _ = self.rules

    @property
    def rules(self) -> LabelRules:
        return LabelRules(self.labels, self.aliases, self.discard)

    @property
    def counted_classes(self) -> int:
        return len(self.labels) if self.class_counts else 0

    @property
    def label_type(self) -> LabelType:
        return label_type(self.task, self.labels)


@dataclass(frozen=True, kw_only=True)
class Settings(TrainingConfig, Agreed):
    """Everything in `study.yaml`."""

    version: Annotated[int, _version] = setting("The version of this file's format.", newest(SETTINGS_STEPS))
    model: Annotated[str, text] = setting(
        "A Hugging Face encoder, or a folder that holds one. For rounds in a language other than English, try "
        "FacebookAI/xlm-roberta-base.",
        "FacebookAI/roberta-base",
    )
    model_revision: Annotated[str | None, optional(text)] = setting(
        "A branch, tag or commit of the model. Empty: its newest when the first kit is made.", None
    )
    start: Annotated[str, choice(*STARTS)] = setting(START_HELP, "frequencies")
    """A new study's default. `TrainingConfig` has that of a stored model that names none."""
    holders: Annotated[tuple[str, ...], texts] = setting(
        "Under secure, with no helper: the two annotators who hold the keys, and must connect again to open each "
        "round. Empty: the first two to connect.",
        (),
    )
    overlap: Annotated[int | None, optional(whole(1, MOST_ANNOTATORS))] = setting(
        "How many annotators each of the study's texts goes to. Empty: all of them, which hides most in rounds.", 3
    )

    rounds: Annotated[int, whole(1, 100_000)] = setting("Rounds of training. Raise it to continue a finished study.", 6)
    min_annotators: Annotated[int, whole(1, MOST_ANNOTATORS)] = setting(
        "No round opens until this many annotators are invited.", 2
    )
    quorum: Annotated[int | None, optional(whole(1, MOST_ANNOTATORS))] = setting(
        "No round closes with fewer updates. Empty: min_annotators, and in a study with texts more than half of the "
        "invited.",
        None,
    )
    deadline: Annotated[float | None, optional(duration)] = setting(
        "After this long, such as 12h, a round that has its quorum closes. It counts from the round's opening, but not "
        "before anyone has labelled. Empty: wait for everyone, or for 'flead close'.",
        None,
    )
    round_interval: Annotated[float | None, optional(duration)] = setting(
        "The wait between rounds. Leave it empty if the labels exist already. If people are still labelling, set it "
        "to something like 1d, or the study will spend its rounds on nearly empty sheets.",
        None,
    )
    sample: Annotated[int | None, optional(whole(1, MOST_ANNOTATORS))] = setting(
        "How many annotators are drawn for a round. Empty: all of them.", None
    )
    final_wait: Annotated[float, duration] = setting(
        "How long the scoring of the final model waits for annotators who are offline.", Seconds(60)
    )

    weighting: Annotated[str, choice("equal", "examples")] = setting(
        "equal: the paper's plain mean of the updates. examples: weighted by each annotator's training items.", "equal"
    )
    server_optimizer: Annotated[str, choice(*SERVER_RATES)] = setting(
        "How the mean becomes the next model: fedavg, fedavgm or fedadam.", "fedavg"
    )
    server_learning_rate: Annotated[float | None, optional(number(1e-9, 100))] = setting(
        f"Its step size. Empty: {', '.join(f'{rate:g} for {name}' for name, rate in SERVER_RATES.items())}.", None
    )
    server_momentum: Annotated[float, number(0, 0.999)] = setting(
        "The momentum of fedavgm, and beta 1 of fedadam.", 0.9
    )
    max_update_norm: Annotated[float | None, optional(number(1e-9, 1e9))] = setting(
        "Drop an update further than this (L2) from the shared model.", None
    )
    averaged_rounds: Annotated[int, whole(1, 100)] = setting(
        "An export is the mean of the best round and those just before it, this many at most.", 1
    )
    keep_checkpoints: Annotated[int, whole(2, 100_000)] = setting(
        "How many recent checkpoints to keep, besides round 0, the best, and the one before each annotator's first.", 10
    )

    address: Annotated[Address, _dialled] = setting(
        "What annotators dial. Set it to this machine's public name before you invite people elsewhere.",
        Address("localhost", 9092),
    )
    bind: Annotated[Address | None, optional(Address.parse)] = setting(
        "What the server listens on. Empty: the address's port, on loopback if the address is loopback and otherwise "
        "on every interface.",
        None,
    )
    monitor: Annotated[Address | None, optional(Address.parse)] = setting(
        "Where the live page and /metrics are served. Anywhere but loopback, they need a token. Empty: 127.0.0.1:9093, "
        "or a free port if that one is taken.",
        None,
    )

    web_url: Annotated[str | None, optional(_public_url)] = setting(
        "The public address of the links, where your proxy answers, such as https://labels.example.org. Empty: "
        "localhost, with the port of web_bind.",
        None,
    )
    web_bind: Annotated[Address, _address] = setting(
        "Where the server answers links in plain HTTP, behind that proxy.", Address("127.0.0.1", 9094)
    )
    items_each: Annotated[int, whole(1, 10_000)] = setting("How many texts a sign-up gets.", 30)
    completion_code: Annotated[str | None, optional(text)] = setting(
        "What a person is shown once they have sent from a link, to give to their crowd platform.", None
    )
    failed_checks: Annotated[str, choice("keep", "drop")] = setting(
        "Whether a sum leaves out the uploads of those who failed the attention checks: keep or drop.", "keep"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.privacy == "secure" and max(self.needed_updates, self.sample or 0) > MOST_IN_A_SUM:
            raise UserError(
                f"privacy: a secure round holds {MOST_IN_A_SUM:,} annotators at most. Lower quorum and sample."
            )
        if self.holders and not len(self.holders) == len(set(self.holders)) == MOST_HOLDERS:
            raise UserError("holders: name two different annotators, as in [ana, bo], or leave it empty.")
        if self.open_sample and not (self.has_texts and self.privacy == "secure"):
            raise UserError(
                "open_sample: it needs a study with texts ('flead init --texts') and privacy: secure. Set those, or "
                "set open_sample to 0."
            )
        if self.sample is not None and self.sample < self.fewest_in_a_sum:
            raise UserError(
                f"sample: a secure round needs {self.fewest_in_a_sum} annotators. Raise sample, or set privacy: plain."
            )
        if self.sample is not None and self.sample < self.needed_updates:
            raise UserError(
                f"sample: a round of {self.sample} can never reach the quorum of {self.needed_updates}. "
                "Raise sample or lower quorum."
            )

    @property
    def most_in_a_round(self) -> int:
        return (None if self.one_visit else self.sample) or (
            MOST_IN_A_SUM if self.privacy == "secure" else MOST_ANNOTATORS
        )

    @property
    def privacy_statement(self) -> str:
        """One visit's privacy, in plain words."""
        if self.privacy != "secure":
            return "With privacy: plain, no noise is added, and nothing bounds what can be learnt of an answer."
        return (
            f"Key holders add noise to each sum, for differential privacy with epsilon {self.epsilon:g} and delta "
            f"{self.delta:g}. So whatever the operator sees is at most {math.exp(self.epsilon):,.3g} times as likely "
            f'if someone gave one answer to a text as if they gave another, "unsure" included, except with a chance of '
            f"1 in {1 / self.delta:,.0f}. The bound is for one answer. It does not hide how many texts someone answered"
            f"{', the totals of the open sample,' * bool(self.open_sample)} or how they lean over many texts."
        )

    @property
    def copies(self) -> int:
        """The most annotators that a text is assigned to."""
        return self.overlap or MOST_ANNOTATORS

    @property
    def needed_updates(self) -> int:
        """The least that the quorum can be."""
        return max(self.quorum or self.min_annotators, self.fewest_in_a_sum)

    @property
    def needed_to_open(self) -> int:
        """How many must be invited. A secure round cannot begin with fewer than its sum needs."""
        return max(self.min_annotators, self.needed_updates if self.privacy == "secure" else 0)

    def quorum_of(self, invited: int) -> int:
        most_of_them = min(invited, self.most_in_a_round) // 2 + 1
        return max(self.needed_updates, most_of_them if self.has_texts and not self.quorum else 0)

    @property
    def fewest_in_a_sum(self) -> int:
        return FEWEST_IN_A_SUM if self.privacy == "secure" else 1

    @property
    def server_rate(self) -> float:
        return self.server_learning_rate or SERVER_RATES[self.server_optimizer]

    def recorded(self) -> dict[str, str | int | float]:
        """How a round is trained and averaged, for its checkpoint."""
        server = {} if self.server_optimizer == "fedavg" else {"server_learning_rate": self.server_rate}
        order = {} if self.is_scale else {"ordered": False, "order_weight": 0.0}
        return {**self.resolved(), **order, "weighting": self.weighting, **server}

    def following(self, edited: "Settings") -> Self:
        """These settings, with the changes in `edited` that a running server applies without a restart."""
        return replace(self, **{key: getattr(edited, key) for key in _FOLLOWED})

    def continuing(self, before: Mapping[str, Any]) -> Self:
        """An empty setting takes the last round's value, from `before`, and not the installed version's default."""
        empty = (key for key in _INHERITED_IF_EMPTY if getattr(self, key) is None and before.get(key, "none") != "none")
        return replace(self, **{key: before[key] for key in empty})

    @property
    def link_url(self) -> str:
        return self.web_url or f"http://localhost:{self.web_bind.port}/"

    @property
    def listen_on(self) -> Address:
        if self.bind:
            return self.bind
        return self.address if self.address.is_loopback else Address("::", self.address.port)
