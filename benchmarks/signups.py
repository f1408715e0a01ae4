"""Crowds of sign-ups against a real server and helper: the model that they give, and what they cost. For Linux.

`model-N` is one run on MD-Agreement's training texts, with a deal and noise of its own. A number is so many sign-ups
who send, with made-up texts and vectors.

python -m benchmarks.signups [model-1] [1000] ...
"""

import json
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

import numpy as np
import psutil
from safetensors.numpy import load_file
from scipy.special import softmax

import flead
from benchmarks import one_visit
from benchmarks.choosing import OFFENCE, SETS
from benchmarks.public_sets import ONE_THREAD, store
from flead_common.one_visit.features import queries_of
from flead_common.protocol.codes import State
from flead_lab.evaluation import splits
from flead_lab.evaluation.metrics import Reference, cross_entropy
from flead_lab.evaluation.results import Corpus
from flead_lab.simulation.runtime import Runtime
from flead_server.monitoring.live import Live
from flead_server.storage.folder import StudyFolder
from flead_server.texts.files import TextFiles, all_items
from flead_server.texts.vectors import TextVectors, _queries, _save
from tests.support.links import Sender, text_of
from tests.support.page import chromium, sees, tab
from tests.support.processes import free_port

FIGURES = Path(__file__).with_suffix(".json")
OVERLAP, BROWSERS, AT_ONCE, CHECKED = 5, 3, 4, 32
ITEMS_EACH, WIDTH, IDLE_SECONDS = 20, 768, 10
Vote = Callable[[str], str | None]
"""Gives a text's label, or None to skip it."""


@dataclass
class Running:
    """A `flead` command, measured without its children."""

    process: psutil.Popen
    peak: float = field(default=0.0, init=False)
    """In megabytes, as of the last call of `seconds`."""

    def seconds(self) -> float:
        if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text()):
            self.peak = int(found[1]) * 1024 / 1e6
        return sum(self.process.cpu_times()[:2])

    def load(self) -> float:
        """The share of a core that it uses, once it has had time to settle."""
        time.sleep(IDLE_SECONDS)
        before = self.seconds()
        time.sleep(IDLE_SECONDS)
        return (self.seconds() - before) / IDLE_SECONDS

    @property
    def has_ended(self) -> bool:
        return self.process.status() == psutil.STATUS_ZOMBIE


@contextmanager
def command(folder: Path, *arguments: str) -> Iterator[Running]:
    with (folder / f"{arguments[0]}.log").open("wb") as log:
        process = psutil.Popen([sys.executable, "-m", "flead", *arguments], cwd=folder, stdout=log, stderr=log)
    try:
        yield Running(process)
    finally:
        process.kill()
        process.wait()


class Served:
    """A study of `texts` with its server and helper. `read` stands in for the encoder."""

    def __init__(self, parts: ExitStack, texts: Sequence[str], read: Callable, labels: Sequence[str], each: int):
        self.path = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="flead-signups-")))
        ports = {key: f"127.0.0.1:{free_port()}" for key in ("address", "web_bind", "monitor")}
        settings = {"preset": "one-visit", "question": OFFENCE, "overlap": OVERLAP, "items_each": each, **ports}
        self.study = flead.Study.create(self.path / "study", labels, texts=[{"text": t} for t in texts], **settings)
        self.study.invite("helper", self.path / "helper.kit", helper=True)
        self.folder = StudyFolder(self.study.path)
        self._store_vectors(read)
        self.server = parts.enter_context(command(self.path, "server", "study"))
        self.helper = parts.enter_context(command(self.path, "helper", "helper.kit", "--state-dir=state"))

    def _store_vectors(self, read: Callable) -> None:
        stored = TextVectors(files := TextFiles(self.folder), self.study.settings)
        vectors = read([item.texts for item in all_items(files)]).astype(np.float32)
        stored.folder.mkdir()
        starts, paths = zip(*stored._chunks(stored.folder, 1), strict=True)
        for path, chunk in zip(paths, np.split(vectors, starts[1:]), strict=True):
            _save(path, chunk)
        _save(_queries(stored.folder, 1), queries_of(vectors))

    def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self.helper.seconds()
            if self.server.has_ended:
                raise SystemExit((self.path / "server.log").read_text())
            time.sleep(0.2)

    def open_signup(self) -> str:
        url = self.study.signup().url
        self.wait_until(lambda: not Sender(url).patiently("terms")["closed"])
        return url

    def close(self) -> None:
        """Leavers make the last deals uneven, so a few texts lack a vote, and the operator has to close the sum."""
        if self.study.status().signups.is_awaited:
            self.study.close()

    def wait_for_the_model(self) -> None:
        self.wait_until(lambda: Live.read(self.folder).state == State.FINISHED)


def in_a_browser(browser, url: str, vote: Vote, each: int) -> None:
    with tab(browser, url) as page:
        page.click("#agree")
        for place in range(1, each + 1):
            sees(page, "#position", f" {place} ")
            label = vote(page.text_content("#content .text"))
            page.keyboard.press(page.get_attribute(f'#choices [value="{label}"]', "data-key") if label else "s")
        page.click("#end-finish")
        sees(page, "#end .receipt", "Your receipt")


def come(url: str, count: int, vote: Vote) -> None:
    """So many sign-ups send, a few at a time. Before every fifth comes one who takes their texts and leaves."""

    def visit(at: int) -> None:
        if at % 5 == 0:
            Sender(url, f"leaver{at}", str(ip_address("198.19.0.0") + at)).join().items()
        person = Sender(url, f"worker{at}", str(ip_address("198.18.0.0") + at)).join()
        person.send(lambda item: [label] if (label := vote(text_of(item))) else False)

    with ThreadPoolExecutor(AT_ONCE) as people:
        list(people.map(visit, range(count)))


def _probabilities(model: Path, texts: Sequence[str], vectors: np.ndarray) -> np.ndarray:
    """The export's head on the texts' stored vectors. `flead predict` must agree on the first few."""
    first, last = (load_file(model / layer / "model.safetensors") for layer in ("2_Dense", "3_Dense"))
    hidden = np.tanh(vectors @ first["linear.weight"].T + first["linear.bias"])
    found = softmax(hidden @ last["linear.weight"].T + last["linear.bias"], axis=1)
    rows = flead.predict(model, list(texts[:CHECKED]), threads=1)
    predicted = [[value for key, value in row.items() if key.startswith("p_")] for row in rows]
    np.testing.assert_allclose(found[:CHECKED], predicted, atol=0.02)
    return found


def model_figures(parts: ExitStack) -> dict[str, object]:
    """Dealing is random, so a sign-up answers a text with one of its real votes that nobody has used yet."""
    runtime, (training, test) = parts.enter_context(closing(Runtime(ONE_THREAD))), SETS["crowd"].files()
    corpus = Corpus.of(training, test)
    split, unused = splits.given(corpus, len(training.items))[0], {}
    for item, _, label in np.random.default_rng(0).permutation(
        corpus.votes[np.isin(corpus.votes[:, 0], split.training)]
    ):
        unused.setdefault(corpus.texts[item][0], []).append(corpus.labels[label])
    people, votes = len(training.annotations), sum(map(len, unused.values()))

    def vote(text: str) -> str | None:
        return unused[text].pop() if unused[text] else None

    settings = one_visit.settings_for({"preset": "one-visit", "question": OFFENCE}, corpus.labels, corpus.texts[:1])
    vectors = dict(zip(corpus.texts, one_visit._vectors(corpus.texts, settings, runtime), strict=True))

    def read(texts: Sequence[tuple[str, ...]]) -> np.ndarray:
        return np.array([vectors[each] for each in texts])

    served = Served(parts, list(unused), read, corpus.labels, votes // people)
    url = served.open_signup()
    with chromium() as browser:
        for at in range(BROWSERS):
            in_a_browser(browser, f"{url}&PROLIFIC_PID=browser{at}", vote, votes // people)
    come(url, people - BROWSERS, vote)
    served.close()
    served.wait_for_the_model()
    served.study.export(model := served.path / "model")
    status, tested = served.study.status(), [corpus.texts[item] for item in split.test]
    probabilities = _probabilities(model, [each[0] for each in tested], read(tested))
    return {
        "signed_up": status.signups.signed_up,
        "in_model": status.one_visit.senders,
        "answers": status.one_visit.answers,
        "real_votes": votes,
        "cross_entropy": float(cross_entropy(probabilities, Reference.of(corpus).targets[split.test]).mean()),
        "simulated": one_visit.measure(one_visit.MAIN["crowd"], runtime)["cross_entropy"]["mean"],
    }


def cost_figures(parts: ExitStack, count: int) -> dict[str, object]:
    """CPU seconds of each stage, and peak megabytes."""
    rng, texts = np.random.default_rng(0), [f"This is the text {at}." for at in range(count * ITEMS_EACH // OVERLAP)]
    served = Served(parts, texts, lambda each: rng.normal(size=(len(each), WIDTH)), ["no", "yes"], ITEMS_EACH)
    url, server = served.open_signup(), served.server
    marks, helper_start = {"start": server.seconds()}, served.helper.seconds()
    come(url, count, lambda _: random.choice(["no", "yes"]))
    marks["requests"] = server.seconds()
    served.helper.process.suspend()
    served.close()
    loads = {"without_helper": server.load()}
    served.helper.process.resume()
    served.wait_for_the_model()
    marks["opening"], loads["idle"] = server.seconds(), server.load()
    with command(served.path, "status", "study") as status:
        served.wait_until(lambda: status.seconds() and status.has_ended)
        of_status = {"seconds": status.seconds(), "peak": status.peak}
    return {
        "in_model": served.study.status().one_visit.senders,
        "server": dict(zip(marks, np.diff([0, *marks.values()]), strict=True)) | loads | {"peak": server.peak},
        "helper": {
            "start": helper_start,
            "seconds": served.helper.seconds() - helper_start,
            "peak": served.helper.peak,
        },
        "status": of_status,
    }


if __name__ == "__main__":
    for name in sys.argv[1:] or ["model-1", "model-2", "model-3", "1000", "10000"]:
        with ExitStack() as stack:
            figures = model_figures(stack) if name.startswith("model") else cost_figures(stack, int(name))
        print(name, json.dumps(figures), flush=True)
        store(FIGURES, name, figures)
