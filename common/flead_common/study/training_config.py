"""The part of a study's settings that a client trains by."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Self

from flead_common.errors import UserError
from flead_common.study.schema import choice, flag, number, optional, setting, text, whole
from flead_common.study.tasks import TASKS

TUNING_DEFAULTS: Mapping[str, Mapping[str, float]] = {
    "lora": {"learning_rate": 1.5e-3, "local_epochs": 1},
    "head": {"learning_rate": 3e-4, "local_epochs": 3},
    "full": {"learning_rate": 3e-5, "local_epochs": 1},
}
STARTS = ("frequencies", "linear", "random")
START_HELP = (
    "What the rounds start from. frequencies: how common each label is. linear: in round 1 each annotator fits "
    "a small head, and later rounds train on from their mean. random: an untrained head."
)


def _by_tuning(key: str) -> str:
    return ", ".join(f"{values[key]:g} for {tuning}" for tuning, values in TUNING_DEFAULTS.items())


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """How to train. The server sends it with each round, and the client checks it by the same rules."""

    tuning: Annotated[str, choice(*TUNING_DEFAULTS, "linear")] = setting(
        "What is trained. lora: adapters on the top layers, and the head; suits laptops. head: the classifier alone; "
        "fastest. full: everything, as in the paper; wants a GPU. linear: one visit, in which each annotator "
        "sends one sum, and the server fits a small head.",
        "lora",
    )
    question: Annotated[str | None, optional(text)] = setting(
        "A statement that an entailment model reads beside each text, such as 'This message is a complaint.'", None
    )
    start: Annotated[str, choice(*STARTS)] = setting(START_HELP, "random")
    decision: Annotated[str, choice("accuracy", "macro_f1")] = setting(
        "Which label the model chooses. accuracy: the likeliest. macro_f1: a rare label needs less probability. The "
        "probabilities are the same.",
        "accuracy",
    )
    ordered: Annotated[bool, flag] = setting("Whether the labels, as listed, are the steps of a scale.", False)
    order_weight: Annotated[float, number(0, 1000)] = setting(
        "With ordered, how much the distance along the scale counts in the loss. 0: the order is not used.", 8.0
    )
    dimensions: Annotated[int, whole(1, 1024)] = setting(
        "With start: linear, and with tuning: linear where annotators bring their own items: how many numbers stand "
        "for an item.",
        24,
    )
    encoder_layers: Annotated[int | None, optional(whole(1, 256))] = setting(
        "With linear, how many of the encoder's layers run. Empty: five sixths.", None
    )
    lora_rank: Annotated[int, whole(1, 256)] = setting("The rank of the adapters.", 8)
    lora_layers: Annotated[int | None, optional(whole(1, 256))] = setting(
        "How many of the top layers get adapters. Empty: the top third.", None
    )
    local_epochs: Annotated[int | None, optional(whole(1, 1000))] = setting(
        f"Passes over the labels in a round. Empty: {_by_tuning('local_epochs')}.", None
    )
    learning_rate: Annotated[float | None, optional(number(1e-9, 1))] = setting(
        f"The clients' peak rate. Empty: {_by_tuning('learning_rate')}.", None
    )
    rate_decay: Annotated[float, number(0, 2)] = setting(
        "The rate of round N is learning_rate / N to this power. 0: the same in every round.", 0.0
    )
    batch_size: Annotated[int, whole(1, 4096)] = setting("Items in a training step.", 8)
    max_length: Annotated[int, whole(8, 8192)] = setting("Training reads this many tokens of an item at most.", 256)
    proximal_mu: Annotated[float, number(0, 1000)] = setting(
        "FedProx: above 0, pulls each annotator's training towards the shared model.", 0.0
    )
    sam_radius: Annotated[float, number(0, 10)] = setting(
        "Above 0, such as 0.05: sharpness-aware minimisation, which doubles the training time.", 0.0
    )
    holdout: Annotated[float, number(0, 0.5)] = setting(
        "The share of items that is scored and never trained on. It gives the learning curve.", 0.1
    )
    min_labels: Annotated[int, whole(1, 10_000_000)] = setting(
        "With fewer labelled items than this, a client answers 'no labels yet' in rounds.", 10
    )
    seed: Annotated[int, whole(0, 2**63 - 1)] = setting("The same seed, settings and labels give the same model.", 0)

    @property
    def epochs(self) -> int:
        return self.local_epochs or int(TUNING_DEFAULTS[self.tuning]["local_epochs"])

    @property
    def rate(self) -> float:
        return self.learning_rate or TUNING_DEFAULTS[self.tuning]["learning_rate"]

    def in_round(self, number: int) -> Self:
        """With the rate of the round that has this number."""
        return replace(self, learning_rate=self.rate / number**self.rate_decay) if self.rate_decay else self

    @property
    def is_scale(self) -> bool:
        """Whether training uses the labels' order."""
        return self.ordered and self.order_weight > 0

    @property
    def has_linear_head(self) -> bool:
        return "linear" in (self.tuning, self.start)

    @property
    def one_visit(self) -> bool:
        return self.tuning == "linear"

    @property
    def architecture(self) -> tuple[object, ...]:
        """Configurations that agree in this can use the same network."""
        linear = (self.dimensions, self.encoder_layers) if self.has_linear_head else None
        return self.tuning, self.lora_rank, self.lora_layers, self.max_length, self.question, linear

    def require_fit_for(self, task: str) -> None:
        """Raise `UserError` if one of these settings cannot be used with `task`."""
        if self.has_linear_head and not TASKS[task].linear:
            key, able = "tuning" if self.one_visit else "start", (name for name in TASKS if TASKS[name].linear)
            raise UserError(f"{key}: linear is for {', '.join(able)}, and not for {task}. Choose another {key}.")
        if self.question and not TASKS[task].takes_question:
            suited = " and ".join(name for name in TASKS if TASKS[name].takes_question)
            raise UserError(f"question: it is for {suited}, and not for {task}. Leave it empty.")

    def resolved(self) -> dict[str, str | int | float]:
        """Every value, with the empty settings written out, so that no reader needs a default of its own."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(TrainingConfig)}
        if not self.one_visit:
            values |= {"local_epochs": self.epochs, "learning_rate": self.rate}
        return {key: "none" if value is None else value for key, value in values.items()}
