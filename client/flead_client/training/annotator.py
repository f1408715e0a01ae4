"""The annotator as a Flower `ClientApp`: an instruction comes in, and an answer goes out. It knows no transport."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from flead_client.state import StateFolder
from flead_client.training.model_cache import Machine, ModelCache
from flead_client.training.one_visit import SentAnswers
from flead_common.errors import OutsideTerms, UserError
from flead_common.items.annotations import Example, Texts
from flead_common.one_visit.sums import Reals
from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import Answer, Instruction, Visit
from flead_common.scoring.noised import loss_bounds
from flead_common.seeds import derive_seed, is_held_out
from flead_common.study.kit import Kit, Terms
from flead_common.study.label_noise import LabelNoise
from flead_common.weights import Weights

if TYPE_CHECKING:
    from flead_common.learning.network import Network

Respond = Callable[[Message], Message]
_NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory")


@dataclass
class Annotator:
    """Trains and scores on one person's labels.

    Args:
        name: The annotator's name, which seeds their training.
        terms: What they have agreed to. An instruction outside these is refused.
        machine: Where the pretrained model is, and what to run it on.
        examples: Returns their labelled items.
        progress: Called with a task's name, its steps done and its total.
    """

    name: str
    terms: Terms
    machine: Machine
    examples: Callable[[], Sequence[Example]]
    progress: Callable[[str, int, int], None]
    shared: ModelCache | None = field(default=None, kw_only=True)
    """A model cache to share with other annotators, in place of a private one. Whoever made it closes it."""
    label_secret: bytes | None = field(default=None, kw_only=True, repr=False)
    """The seed of the label noise under `label_epsilon`. It must be the same in every round, and stay private."""
    unsure: Callable[[], Sequence[Texts]] = field(default=tuple, kw_only=True)
    """The items that were answered with "unsure". Only a one-visit study counts them."""
    sent: SentAnswers = field(default_factory=SentAnswers, kw_only=True)
    problem: str = field(default="", init=False)
    """Why the last answer had no update. Shown to the annotator, and never sent to the server."""
    is_fixable: bool = field(default=False, init=False)
    """Whether `problem` is a local fault, such as a moved image, and says how to fix it."""

    def __post_init__(self) -> None:
        self._models = self.shared or ModelCache(self.terms, self.machine)
        self._noise = LabelNoise.of(self.terms)
        if self._noise and not self.label_secret:
            raise ValueError("label_epsilon needs a label_secret")

    @classmethod
    def with_state(
        cls,
        kit: Kit,
        state: StateFolder,
        machine: Machine,
        examples: Callable[[], Sequence[Example]],
        *,
        warn: Callable[[str], None],
        progress: Callable[[str, int, int], None] = lambda *_: None,
        unsure: Callable[[], Sequence[Texts]] = tuple,
    ) -> "Annotator":
        """An annotator whose label secret and record of sent answers are in `state`. `warn` hears of a lost one."""
        secret = None if kit.terms.label_epsilon is None else state.label_secret(warn)
        sent = SentAnswers(state.answers, warn)
        return cls(kit.name, kit.terms, machine, examples, progress, label_secret=secret, unsure=unsure, sent=sent)

    def app(self, respond: Respond | None = None) -> ClientApp:
        """Build the `ClientApp`. `respond` replaces the default, unmasked reply, and may call `answer`.

        Its exceptions become fixed outcome codes, as those of the default do.
        """

        def reply(message: Message, _: Context) -> Message:
            return self._reply(respond or self._respond, message)

        app = ClientApp()
        app.train()(reply)
        app.evaluate()(reply)
        return app

    def close(self) -> None:
        """Unload the model, unless it is shared."""
        if not self.shared:
            self._models.close()

    def _reply(self, respond: Respond, message: Message) -> Message:
        """Call `respond`, and turn any exception into a fixed outcome code.

        Flower would send the exception's text to the server, and that text may quote a label file.
        """
        self.is_fixable = False
        try:
            return respond(message)
        except OutsideTerms as error:
            answer, self.problem = Answer(Outcome.OUTSIDE_TERMS), str(error)
        except Exception as error:
            self._models.drop_network()
            self.is_fixable = isinstance(error, UserError)
            self.problem = str(error) if self.is_fixable else f"{type(error).__name__}: {error}"
            is_memory = isinstance(error, MemoryError) or (not self.is_fixable and _NO_MEMORY.search(str(error)))
            answer = Answer(Outcome.OUT_OF_MEMORY if is_memory else Outcome.FAILED)
        return answer.reply_to(message)

    def _respond(self, message: Message) -> Message:
        asked = Instruction.read(message)
        if self.terms.privacy != "plain" or asked.secure:
            raise OutsideTerms("it is for another privacy level than the kit's.")
        return self.answer(asked).reply_to(message)

    def answer(self, asked: Instruction, private_rng: random.Random | None = None) -> Answer:
        """Score the shared model on held-out labels and train it on the rest, or sum the answers for one visit.

        The result is not masked. Training is reproducible from the study's seed, unless there is a `private_rng`.
        """
        if asked.terms != self.terms.fingerprint:
            raise OutsideTerms("its labels, model or privacy level are not the kit's.")
        examples = self.examples()
        if self._noise and self.label_secret:
            examples = self._noise.apply(examples, self.label_secret)
        if asked.visit:
            return self._one_visit(asked, asked.visit, examples)
        if self.terms.one_visit:
            raise OutsideTerms("it asks for a round of training, and the kit is for one visit. Ask for a new kit.")
        return self._round(asked, examples, private_rng)

    def _round(self, asked: Instruction, examples: Sequence[Example], private_rng: random.Random | None) -> Answer:
        config, terms = asked.training_config, self.terms
        held_out: list[Example] = []
        training: list[Example] = []
        for example in examples:
            (held_out if is_held_out(example.texts, config.seed, config.holdout) else training).append(example)
        if len(examples) < config.min_labels or not training:
            needed = max(config.min_labels, len(examples) + 1)
            self.problem = f"You have given {len(examples)} labels, and this study needs at least {needed}."
            return Answer(Outcome.NO_LABELS)

        from flead_common.learning import learner
        from flead_common.learning.objectives import objective_of
        from flead_common.one_visit.fit import LabelModel

        network, objective = self._network(asked), objective_of(terms.task, terms.labels, config, self._noise)
        # The group's frequencies are not known here, so this annotator's own stand in for them.
        shares = objective.soft_labels(objective.targets([example.label for example in training]))
        favour = terms.label_type.preferences(config.decision, objective.frequencies(shares).numpy())
        bounds = loss_bounds(terms) if terms.privacy == "secure" else ()
        sums = learner.score(network, held_out, objective, self.progress, favour, bounds)
        sums = sums if terms.class_counts else sums.without_classes()
        if asked.is_final:
            return Answer(Outcome.SCORES, sums)

        if config.start == "linear" and asked.round == 1:
            model = LabelModel(terms.task, terms.labels, config.is_scale, self._noise)
            learner.start_linear(network, training, objective, model, self.progress, private_rng)
        else:
            if config.start == "frequencies" and asked.round == 1:
                learner.start(network, training, objective, self.progress, private_rng)
            seed = derive_seed("training", config.seed, asked.round, self.name)
            learner.train(network, training, objective, config.in_round(asked.round), seed, self.progress, private_rng)
        return Answer(Outcome.UPDATE, sums, len(training), Weights.of(network.weights(copy=False)))

    def _network(self, asked: Instruction) -> "Network":
        network = self._models.network(asked.training_config, self.progress)
        if asked.weights.layout != network.layout:
            raise OutsideTerms("its weights are not those of the kit's model.")
        network.load(asked.weights)
        return network

    def _one_visit(self, asked: Instruction, visit: Visit, examples: Sequence[Example]) -> Answer:
        """Sum the unsent answers of a one-visit study. No model is loaded if the server hands out the texts."""
        if self.terms.has_texts == (visit.keys is None):
            raise OutsideTerms("it asks for a sum over other items than the kit's.")

        def projected(items: Sequence[Texts]) -> Reals:
            from flead_common.learning.fitting import projections_of

            return projections_of(self._network(asked), items, self.progress).numpy()

        answers = {**dict.fromkeys(self.unsure()), **{each.texts: each.label for each in examples}}
        if item_sum := self.sent.summed(visit, asked.layout(self.terms), answers, projected):
            return Answer(Outcome.UPDATE, item_sum=item_sum)
        self.problem = "You have no answers that have not been sent."
        return Answer(Outcome.NO_LABELS)
