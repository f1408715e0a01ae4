"""The annotator as a Flower `ClientApp`: an instruction comes in, and an answer goes out. It knows no transport."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from flead_client.workbench import Machine, Workbench
from flead_common.annotations import Example
from flead_common.errors import UserError
from flead_common.kit import Terms
from flead_common.label_noise import LabelNoise
from flead_common.messages import Answer, Instruction
from flead_common.protocol import Outcome
from flead_common.seeds import derive_seed, is_held_out
from flead_common.weights import Weights

__all__ = ["Annotator", "Machine"]


@dataclass
class Annotator:
    name: str
    terms: Terms
    machine: Machine
    examples: Callable[[], Sequence[Example]]
    progress: Callable[[str, int, int], None]
    shared: Workbench | None = field(default=None, kw_only=True)
    """In place of a workbench of its own. Whoever made it closes it."""
    label_secret: bytes | None = field(default=None, kw_only=True, repr=False)
    """The source of the noise under `label_epsilon`. It must be the same in every round, and known to nobody else."""
    problem: str = field(default="", init=False)
    """Why the last answer was no update. It is for the annotator's eyes, and is never sent."""

    def __post_init__(self) -> None:
        self._bench = self.shared or Workbench(self.terms, self.machine)
        self._noise = LabelNoise.of(self.terms)
        if self._noise and not self.label_secret:
            raise ValueError("label_epsilon needs a label_secret")

    def app(self) -> ClientApp:
        app = ClientApp()
        app.train()(self._reply)
        app.evaluate()(self._reply)
        return app

    def close(self) -> None:
        if not self.shared:
            self._bench.close()

    def _reply(self, message: Message, _: Context) -> Message:
        """Flower would send an exception's text to the server, and that may quote a label file. So none escapes."""
        try:
            return self._respond(message)
        except UserError as error:
            answer, self.problem = Answer(Outcome.OUTSIDE_TERMS), str(error)
        except Exception as error:
            self._bench.drop_network()
            self.problem = f"{type(error).__name__}: {error}"
            is_memory = isinstance(error, MemoryError) or any(
                words in str(error) for words in ("out of memory", "can't allocate memory", "not enough memory")
            )
            answer = Answer(Outcome.OUT_OF_MEMORY if is_memory else Outcome.FAILED)
        return answer.reply_to(message)

    def _respond(self, message: Message) -> Message:
        asked = Instruction.read(message)
        if self.terms.privacy != "plain" or asked.secure:
            raise UserError("it is for another privacy level than the kit's.")
        return self.answer(asked).reply_to(message)

    def answer(self, asked: Instruction, fresh: random.Random | None = None) -> Answer:
        """In clear. The update follows from the study's seed, unless `fresh` is given to draw on."""
        if asked.terms != self.terms.fingerprint:
            raise UserError("its labels, model or privacy level are not the kit's.")
        recipe, examples = asked.recipe, self.examples()
        if self._noise and self.label_secret:
            examples = self._noise.apply(examples, self.label_secret)
        held_out: list[Example] = []
        training: list[Example] = []
        for example in examples:
            (held_out if is_held_out(example.texts, recipe.seed, recipe.holdout) else training).append(example)
        if len(examples) < recipe.min_labels or not training:
            needed = max(recipe.min_labels, len(examples) + 1)
            self.problem = f"Your file has {len(examples)} labels, and this study needs at least {needed}."
            return Answer(Outcome.NO_LABELS)

        from flead_common.learning.learner import score, train
        from flead_common.learning.private_losses import corrected, reweighted

        losses = corrected(self._noise) if self._noise else None
        network = self._bench.network(recipe, self.progress)
        if asked.weights.layout != network.layout:
            raise UserError("its weights are not those of the kit's model.")
        network.load(asked.weights)
        sums = score(network, held_out, self.progress, losses)
        if asked.is_final:
            return Answer(Outcome.SCORES, sums)
        seed = derive_seed("training", recipe.seed, asked.round, self.name)
        if fresh:
            seed, losses = fresh.getrandbits(63), reweighted(losses or network.task.losses, fresh)
            # Adam undoes the weight of a lone item, and the rate then keeps its update from repeating.
            recipe = replace(recipe, learning_rate=recipe.rate * fresh.uniform(0.75, 1.25))
        train(network, training, recipe, seed, self.progress, losses)
        return Answer(Outcome.UPDATE, sums, len(training), Weights.of(network.weights(copy=False)))
