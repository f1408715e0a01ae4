"""Annotators who come one at a time, and a record of all that they send."""

from collections import Counter, defaultdict

import numpy as np

from flead_common.protocol.messages import Instruction
from flead_common.secure.pairwise import WORD, apply_mask, from_words
from flead_common.secure.uploads import Listing, SeedRequest, Seeds, Upload, masked_words
from tests.support.processes import wait_until

STEPS = {"ana": 1.0, "ben": 2.0, "cy": 4.0, "dee": 8.0, "eve": 16.0}
"""How far each moves every weight. A sum says who is in it."""
UPDATE_WORDS = 12


class Visited:
    def __init__(self, study, summer):
        self.study, self._summer, self.server = study, summer, study.server("--stay")
        self.trainings, self.sizes = Counter(), {}
        self.uploads, self.seeds = defaultdict(dict), defaultdict(dict)
        """By sum and annotator: all that the server can have received."""

    def restart(self, **settings):
        self.server.kill()
        self.study.set(**settings)
        self.server = self.study.server("--stay")

    def start(self, name, meddle=lambda message, reply: reply, **options):
        def recorded(message, reply):
            self._record(name, message, reply)
            return meddle(message, reply)

        return self._summer(self.study, name, recorded, **{"once": True, "step": STEPS[name]} | options)

    def _record(self, name, message, reply):
        if Upload.read(reply):
            sum_id, words = Instruction.read(message).secure.attempt, bytes(masked_words(reply)[:])
            assert self.uploads[sum_id].setdefault(name, words) == words, "two vectors have one mask"
            self.sizes[sum_id] = len(Listing.read(message).nodes)
        elif given := Seeds.read(reply):
            self.seeds[SeedRequest.read(message).sum][name] = given.seeds

    def visit(self, name, *meddle, **options):
        visitor = self.start(name, *meddle, **options)
        visitor.finish()
        self.trainings[name] += len(visitor.trainings)
        wait_until(lambda: not any(each.online for each in self.study.status().annotators if each.name == name))
        return visitor

    def visits(self, names):
        return [self.visit(name) for name in names]

    def uploads_of(self, name):
        return sum(name in uploads for uploads in self.uploads.values())

    def moved_by(self, number):
        weights = self.study.wait_for_round(number).weights
        (step,) = set((weights["bias"] - self.study.store.open(number - 1).weights["bias"]).round(5).tolist())
        return step

    def opened(self):
        """Every total that can be read: of any of the uploads, less the masks whose seeds were given."""
        vectors = []
        for sum_id, uploads in self.uploads.items():
            for name, masked in uploads.items():
                vectors.append(words := np.frombuffer(masked, WORD)[:UPDATE_WORDS].copy())
                if name in self.seeds[sum_id]:
                    apply_mask(words, self.seeds[sum_id][name][0], np.subtract)
        totals = np.zeros((1, UPDATE_WORDS), WORD)
        for words in vectors:
            totals = np.concatenate([totals, totals + words])
        values = from_words(totals[1:])
        return sorted(round(each[1]) for each in values[np.abs(values).max(axis=1) < 1e6].tolist())


def mean(names):
    return round(float(np.float32(sum(STEPS[name] for name in names) / len(names))), 5)


def total(names):
    return round(sum(STEPS[name] for name in names))


def once_at(kind, act):
    """When the reply of this kind is made, and has yet to be sent."""
    acts = [act]

    def meddle(_, reply):
        if kind.read(reply) and acts:
            acts.pop()()
        return reply

    return meddle
