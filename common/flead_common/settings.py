"""A study's settings, and the part of them that a client trains by."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from flead_common.addresses import Address
from flead_common.errors import UserError
from flead_common.labels import LabelRules
from flead_common.schema import (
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

TASKS = ("text_classification", "span_classification", "token_tagging", "preference", "features", "images")
PRIVACY = {
    "plain": "The server sees each annotator's own update and totals. An operator who knows the texts can "
    "work out many of an annotator's labels from an update, so take part only with an operator you trust.",
    "secure": "The server sees only sums over three or more annotators, who must be online at the same time. It does "
    "not see any one annotator's update or totals.",
}
TUNING_DEFAULTS: Mapping[str, Mapping[str, float]] = {
    "lora": {"learning_rate": 1.5e-3, "local_epochs": 1},
    "head": {"learning_rate": 3e-4, "local_epochs": 3},
    "full": {"learning_rate": 3e-5, "local_epochs": 1},
}
SERVER_RATES = {"fedavg": 1.0, "fedavgm": 1.0, "fedadam": 0.003}
MOST_ANNOTATORS = 100_000
FEWEST_IN_A_SUM = 3
MOST_IN_A_SUM = 100


def _by_tuning(key: str) -> str:
    return ", ".join(f"{values[key]:g} for {tuning}" for tuning, values in TUNING_DEFAULTS.items())


def _dialled(value: object) -> Address:
    address = Address.parse(value)
    if address.ip and address.ip.is_unspecified:
        raise ValueError("the name that annotators dial; to listen on every interface, set bind instead")
    return address


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train. The server sends it with each round, and the client checks it by the same rules."""

    tuning: str = setting(
        choice(*TUNING_DEFAULTS),
        "What is trained. lora: adapters on the top layers, and the head; suits laptops. head: the classifier alone; "
        "fastest. full: everything, as in the paper; wants a GPU.",
        "lora",
    )
    lora_rank: int = setting(whole(1, 256), "The rank of the adapters.", 8)
    lora_layers: int | None = setting(
        optional(whole(1, 256)), "How many of the top layers get adapters. Empty: the top third.", None
    )
    local_epochs: int | None = setting(
        optional(whole(1, 1000)), f"Passes over the labels in a round. Empty: {_by_tuning('local_epochs')}.", None
    )
    learning_rate: float | None = setting(
        optional(number(1e-9, 1)), f"The clients' peak rate. Empty: {_by_tuning('learning_rate')}.", None
    )
    batch_size: int = setting(whole(1, 4096), "Items in a training step.", 8)
    max_length: int = setting(whole(8, 8192), "Training reads this many tokens of an item at most.", 256)
    proximal_mu: float = setting(
        number(0, 1000), "FedProx: above 0, pulls each annotator's training towards the shared model.", 0.0
    )
    sam_radius: float = setting(
        number(0, 10), "Above 0, such as 0.05: sharpness-aware minimisation, which doubles the training time.", 0.0
    )
    holdout: float = setting(
        number(0, 0.5), "The share of items that is scored and never trained on. It gives the learning curve.", 0.1
    )
    min_labels: int = setting(
        whole(1, 10_000_000), "With fewer labelled items than this, a client answers 'no labels yet'.", 10
    )
    seed: int = setting(whole(0, 2**63 - 1), "The same seed, settings and labels give the same model.", 0)

    @property
    def epochs(self) -> int:
        return self.local_epochs or int(TUNING_DEFAULTS[self.tuning]["local_epochs"])

    @property
    def rate(self) -> float:
        return self.learning_rate or TUNING_DEFAULTS[self.tuning]["learning_rate"]

    def resolved(self) -> dict[str, str | int | float]:
        """The recipe with its defaults written out, so that clients of another release train alike."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(Recipe)}
        values |= {"local_epochs": self.epochs, "learning_rate": self.rate}
        if not self.sam_radius:
            # A client refuses a key that it does not know, and the first release does not know this one.
            del values["sam_radius"]
        return {key: "none" if value is None else value for key, value in values.items()}


@dataclass(frozen=True, kw_only=True)
class Settings(Recipe):
    """Everything in `study.yaml`."""

    version: int = setting(whole(1, 1), "The version of this file's format.", 1)
    labels: tuple[str, ...] = setting(texts, "The labels that annotators choose from. They are always text.")
    aliases: Mapping[str, str] = setting(
        text_mapping, "Other spellings of a label, such as {pos: positive}.", factory=dict
    )
    discard: tuple[str, ...] = setting(texts, "Marks that mean 'leave this item out', such as [x].", ())
    ordered: bool = setting(
        flag, "Whether the labels, as listed, are a scale. The lab then scores distance too.", False
    )
    task: str = setting(
        choice(*TASKS), f"One of {', '.join(TASKS)}. Text classification takes one text or a pair.", TASKS[0]
    )
    model: str = setting(
        text,
        "A Hugging Face encoder, or a folder that holds one. The default reads English; for other languages try "
        "FacebookAI/xlm-roberta-base.",
        "FacebookAI/roberta-base",
    )
    model_revision: str | None = setting(
        optional(text), "A branch, tag or commit of the model. Empty: its newest when the first kit is made.", None
    )
    privacy: str = setting(choice(*PRIVACY), " ".join(f"{level}: {text}" for level, text in PRIVACY.items()), "plain")
    secure_threshold: int | None = setting(
        optional(whole(FEWEST_IN_A_SUM, MOST_IN_A_SUM)),
        "Under secure, how many of a round's annotators must stay to the end. Empty: more than half, and at least 3.",
        None,
    )
    secure_wait: float = setting(
        duration, "Under secure, how long a sum waits for an annotator who has gone offline.", Seconds(20)
    )
    label_epsilon: float | None = setting(
        optional(number(0.1, 20)),
        "Label differential privacy: each client swaps some of its labels at random before it uses them. Smaller is "
        "more private, and costs more accuracy. Empty: no labels are swapped.",
        None,
    )

    rounds: int = setting(whole(1, 100_000), "Rounds of training. Raise it to continue a finished study.", 6)
    min_annotators: int = setting(
        whole(1, MOST_ANNOTATORS), "No round opens until this many annotators are invited.", 2
    )
    quorum: int | None = setting(
        optional(whole(1, MOST_ANNOTATORS)), "No round closes with fewer updates. Empty: min_annotators.", None
    )
    deadline: float | None = setting(
        optional(duration),
        "After this long, such as 12h, a round that has its quorum closes. Empty: wait for everyone.",
        None,
    )
    round_interval: float | None = setting(
        optional(duration),
        "The wait between rounds. Leave it empty if the labels exist already. If people are still labelling, set it "
        "to something like 1d, or the study will spend its rounds on nearly empty sheets.",
        None,
    )
    sample: int | None = setting(
        optional(whole(1, MOST_ANNOTATORS)), "How many annotators are drawn for a round. Empty: all of them.", None
    )
    final_wait: float = setting(
        duration, "How long the scoring of the final model waits for annotators who are offline.", Seconds(60)
    )

    weighting: str = setting(
        choice("equal", "examples"),
        "equal: the paper's plain mean of the updates. examples: weighted by each annotator's training items.",
        "equal",
    )
    server_optimizer: str = setting(
        choice(*SERVER_RATES), "How the mean becomes the next model: fedavg, fedavgm or fedadam.", "fedavg"
    )
    server_learning_rate: float | None = setting(
        optional(number(1e-9, 100)),
        f"Its step size. Empty: {', '.join(f'{rate:g} for {name}' for name, rate in SERVER_RATES.items())}.",
        None,
    )
    server_momentum: float = setting(number(0, 0.999), "The momentum of fedavgm, and beta 1 of fedadam.", 0.9)
    max_update_norm: float | None = setting(
        optional(number(1e-9, 1e9)), "Drop an update further than this (L2) from the shared model.", None
    )
    averaged_rounds: int = setting(
        whole(1, 100), "An export is the mean of the best round and those just before it, this many at most.", 1
    )
    keep_checkpoints: int = setting(
        whole(2, 100_000),
        "How many recent checkpoints to keep, besides round 0, the best, and the one before each annotator's first.",
        10,
    )

    address: Address = setting(
        _dialled,
        "What annotators dial. Set it to this machine's public name before you invite people elsewhere.",
        Address("localhost", 9092),
    )
    bind: Address | None = setting(
        optional(Address.parse),
        "What the server listens on. Empty: the address's port, on loopback if the address is loopback and otherwise "
        "on every interface.",
        None,
    )
    monitor: Address | None = setting(
        optional(Address.parse),
        "Where the live page and /metrics are served. Anywhere but loopback, they need a token. Empty: 127.0.0.1:9093, "
        "or a free port if that one is taken.",
        None,
    )

    def __post_init__(self) -> None:
        _ = self.rules
        if self.privacy == "secure" and max(self.needed_updates, self.sample or 0) > MOST_IN_A_SUM:
            raise UserError(
                f"privacy: a secure round holds {MOST_IN_A_SUM} annotators at most. Lower quorum and sample."
            )
        if self.sample is not None and self.sample < self._fewest_in_a_sum:
            raise UserError(f"sample: a secure round needs {self._fewest_in_a_sum} annotators. Raise sample.")
        if self.sample is not None and self.sample < self.needed_updates:
            raise UserError(
                f"sample: a round of {self.sample} can never reach the quorum of {self.needed_updates}. "
                "Raise sample or lower quorum."
            )

    @property
    def rules(self) -> LabelRules:
        return LabelRules(self.labels, self.aliases, self.discard)

    @property
    def needed_updates(self) -> int:
        return max(self.quorum or self.min_annotators, self._fewest_in_a_sum)

    @property
    def _fewest_in_a_sum(self) -> int:
        return (self.secure_threshold or FEWEST_IN_A_SUM) if self.privacy == "secure" else 1

    @property
    def server_rate(self) -> float:
        return self.server_learning_rate or SERVER_RATES[self.server_optimizer]

    @property
    def listen_on(self) -> Address:
        if self.bind:
            return self.bind
        return self.address if self.address.is_loopback else Address("::", self.address.port)
