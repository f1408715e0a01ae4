"""It trains, uploads one masked vector, gives up the seeds of its own masks against a receipt, and may leave."""

import hashlib
import secrets
import zipfile
from dataclasses import replace

import numpy as np
from flwr.app import Message

from flead_client import wording
from flead_client.contributor import Contributor
from flead_client.events import Delivered, Said
from flead_client.labelling import Labels, assigned
from flead_client.secure.anytime.entries import Entries, SumEntry
from flead_client.secure.key import MaskKey
from flead_client.secure.preparing import Marks, screened, summing_of
from flead_client.state import StateFolder
from flead_client.training.annotator import Annotator
from flead_common.errors import OutsideTerms
from flead_common.files import replacing
from flead_common.protocol.frames import Notice
from flead_common.protocol.messages import Answer, Instruction, Unusable
from flead_common.protocol.words import Malformed, Outcome, State
from flead_common.secure.fixed_point import OutOfRange, Reals
from flead_common.secure.pairwise import SEED_SIZE, add_pair_masks, apply_mask, commitment, is_usable, to_words
from flead_common.secure.uploads import Listing, RollCall, SeedRequest, Seeds, Segment, Upload
from flead_common.seeds import digest
from flead_common.study.settings import FEWEST_IN_A_SUM, MOST_IN_A_SUM

_NAMES = {Segment.UPDATE: "update", Segment.SCORES: "held-out scores", Segment.VOTES: "votes on the open sample"}


class MaskedAnytime(Contributor):
    def __init__(self, annotator: Annotator, state: StateFolder, key: MaskKey, labels: Labels) -> None:
        self._annotator, self._key, self._share = annotator, key, assigned(labels)
        self._entries, self._summand = Entries(state), state.work / "summand.npz"
        self.respond = self._respond
        self._sent = ""
        self._members = 0
        self._entered_after: int | None = None
        """The last completed round, as it was when this visit added to a sum."""

    def _respond(self, message: Message) -> Message:
        self._sent = ""
        try:
            if request := SeedRequest.read(message):
                return self._give_seeds(request).reply_to(message)
            if roll_call := RollCall.read(message):
                return self._answer_roll_call(roll_call).reply_to(message)
            return self._upload(message)
        except Malformed as error:
            raise OutsideTerms(f"{error}.") from None
        except OutOfRange:
            return Answer(Outcome.OUT_OF_RANGE).reply_to(message)
        except Unusable as unusable:
            return Answer(unusable.outcome).reply_to(message)

    def _answer_roll_call(self, roll_call: RollCall) -> Answer:
        if (count := len(self._annotator.examples())) < roll_call.min_labels:
            self._annotator.problem = f"You have {count} labels, and this study needs at least {roll_call.min_labels}."
            return Answer(Outcome.NO_LABELS)
        self._sent = "only that this client has enough labels"
        return Answer(Outcome.READY)

    def _give_seeds(self, request: SeedRequest) -> Seeds:
        entry = self._entries.get(request.sum)
        seeds = [bytes.fromhex(seed) for seed in entry.seeds] if entry else []
        if not entry or list(map(commitment, seeds)) != request.commitments or not seeds:
            raise Unusable(Outcome.DECLINED)
        self._entries.put(replace(entry, is_revealed=True))
        self._sent, self._members = "the seeds of your own masks, which open nothing but the whole sum", entry.members
        return Seeds([seed if name in request.segments else b"" for name, seed in zip(Segment, seeds, strict=True)])

    def _upload(self, message: Message) -> Message:
        asked, node = Instruction.read(message), message.metadata.dst_node_id
        sum_id, listing = summing_of(asked).attempt, self._checked(Listing.read(message), node)
        entry, marks = self._entries.get(sum_id), Marks.of(asked)
        keys = dict(zip(listing.nodes, listing.keys, strict=True))
        if keys[node] != self._key.public or (entry and not entry.seeds):
            raise Unusable(Outcome.DECLINED)
        self._entries.move_on_to(sum_id, listing.abandoned)

        segments = self._segments(asked, listing, marks)
        filled = [name for name, values in segments.items() if values.any()]
        words = to_words(np.concatenate(list(segments.values())), len(keys))
        vector = hashlib.sha256(words.data).hexdigest()
        if entry is None:
            used = (*marks.update * (not asked.is_final), *[marks.scores] * (Segment.SCORES in filled))
            entry = SumEntry(sum_id, len(keys), used, vector, tuple(secrets.token_hex(SEED_SIZE) for _ in Segment))
            self._entries.put(entry)
        if entry.vector != vector:
            raise Unusable(Outcome.DECLINED)

        seeds, lengths = list(map(bytes.fromhex, entry.seeds)), [len(values) for values in segments.values()]
        for part, seed in zip(np.split(words, np.cumsum(lengths)[:-1]), seeds, strict=True):
            apply_mask(part, seed, np.add)
        listed = sorted((each, key.hex()) for each, key in keys.items())
        context = digest(self._annotator.terms.study, sum_id, listed, asked.round, marks.scores, lengths)
        add_pair_masks(words, node, self._key.private, keys, context)
        self._sent = f"your {' and '.join(_NAMES[name] for name in filled) or 'share of nothing but zeros'}, masked"
        return Upload(list(map(commitment, seeds)), list(map(str, filled))).reply_to(message, words)

    def _checked(self, listing: Listing | None, node: int) -> Listing:
        if listing is None:
            raise OutsideTerms("it asks for another kind of secure sum than the kit's.")
        nodes, keys = listing.nodes, listing.keys
        if not len(nodes) == len(set(nodes)) == len(keys) == len(set(keys)) or node not in nodes:
            raise OutsideTerms("its list of annotators is malformed, or names one twice.")
        if len(nodes) < FEWEST_IN_A_SUM:
            raise OutsideTerms(f"it asks for a sum that could hold fewer than {FEWEST_IN_A_SUM} annotators.")
        if len(nodes) > MOST_IN_A_SUM["anytime"] or not all(map(is_usable, keys)):
            raise OutsideTerms("its sum has an impossible number of annotators, or a key that masks nothing.")
        terms = self._annotator.terms
        if not 0 <= listing.ballot_length <= terms.open_sample * (len(terms.labels) + 1):
            raise OutsideTerms("it asks for votes on more texts than the kit's open sample.")
        return listing

    def _segments(self, asked: Instruction, listing: Listing, marks: Marks) -> dict[Segment, Reals]:
        sum_id = summing_of(asked).attempt
        update, scores = self._trained(asked, self._entries.revealed(marks.update, sum_id))
        # Scores have no randomness to renew, so those of one model enter one sum at most that can be opened.
        is_spent = any(each.is_opened for each in self._entries.revealed([marks.scores], sum_id))
        votes = self._share.tally(listing.ballot) if self._share and listing.ballot_length else None
        if votes is None or votes.size != listing.ballot_length:
            votes = np.zeros(listing.ballot_length, np.int64)
        return {
            Segment.UPDATE: update,
            Segment.SCORES: scores if listing.wants_scores and not is_spent else np.zeros_like(scores),
            Segment.VOTES: votes.ravel().astype(np.float64),
        }

    def _trained(self, asked: Instruction, earlier: list[SumEntry]) -> tuple[Reals, Reals]:
        """What was made for an abandoned sum is used again. After one that may have been opened, it trains afresh."""
        work = digest(summing_of(asked).work, asked.is_final, sorted(each.sum for each in earlier if each.is_opened))
        try:
            with self._summand.open("rb") as file, np.load(file, allow_pickle=False) as kept:
                if kept["work"] == work:
                    return kept["update"], kept["scores"]
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            pass
        answer, update = screened(self._annotator, asked, is_repeat=bool(earlier))
        if not answer.outcome.is_final:
            raise Unusable(answer.outcome)
        update = np.zeros(0) if update is None else update
        scores = answer.sums.to_vector(self._annotator.terms.counted_classes)
        to_words(np.concatenate([update, scores]), FEWEST_IN_A_SUM)
        with replacing(self._summand, private=True) as new:
            np.savez(new, work=work, update=update, scores=scores)
        return update, scores

    def begins_work(self, message: Message) -> bool:
        return message.has_content() and SeedRequest.NAME not in message.content.config_records

    def contents(self, answer: Answer) -> str | None:
        return self._sent if answer.outcome.is_final else None

    def verdict(self, notice: Notice, answer: Answer, outcome: Outcome) -> Said | None:
        occasion = wording.occasion(notice)
        if outcome in (Outcome.MASKED, Outcome.STEP):
            self._entered_after = notice.round
        if outcome == Outcome.STEP:
            subject = "update" if notice.round < notice.rounds else "held-out scores"
            later = "It can be read only once all of them have sent theirs."
            return Delivered(f"{occasion}: a sum over {self._members} annotators holds your {subject}. {later}")
        if outcome in (Outcome.LATE, Outcome.DECLINED):
            return Said(f"{occasion}: that sum is given up, and nothing of yours can be read from it.")
        return Said("") if outcome.is_final else None

    def is_still_wanted(self, asked: Notice, now: Notice) -> bool:
        """A new list for the same round takes the same work."""
        return (now.round, now.recipe) == (asked.round, asked.recipe) and now.state != State.FINISHED

    def must_stay(self, notice: Notice) -> bool:
        return notice.stay

    def has_had_its_round(self, notice: Notice) -> bool:
        return self._entered_after not in (None, notice.round)

    def is_over(self, notice: Notice) -> bool:
        return notice.state == State.FINISHED
