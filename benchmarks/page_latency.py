"""Time from a key press in the annotator's page until the next item is painted, with the label on disk.

    python benchmarks/page_latency.py [--items 100000] [--labelled 50000] [--presses 300] [--busy 2]

`flead join` runs as its own process, with a share on disk and no server to reach. Chromium's clock times each press,
to the end of the frame that shows the next item. `--busy` keeps so many cores busy meanwhile, as training does.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from flead_client.page.folder import LabelFolder
from flead_client.page.journal import Journal, Judgement, JudgementKind
from flead_client.state import StateFolder
from flead_common.study.kit import Kit
from flead_common.texts.assignment import key_of
from tests.support.page import Requests, address_of, chromium, give_share, tab
from tests.support.study import Study
from tests.support.tiny import FILLER, LABELS

WATCH = """() => {
    window.times = [];
    let pressed;
    addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
    const note = () => requestAnimationFrame(() => setTimeout(() => times.push(performance.now() - pressed)));
    new MutationObserver(note).observe(document.getElementById("content"), { childList: true });
}"""
REPLIES = 'performance.getEntriesByName(new URL("answer", location).href).map((entry) => entry.duration)'


def prepare(study: Study, items: int, labelled: int) -> None:
    """The journal gets a line for each label, as if each had been given by hand."""
    kit, words = Kit.read(study.kit("ana")), random.Random(0)
    kit = replace(kit, terms=replace(kit.terms, has_texts=True))
    kit.write(study.kit("ana"))
    texts = [f"{number} {' '.join(words.choices(FILLER, k=25))}" for number in range(items)]
    give_share(kit, study.path, texts)
    folder = LabelFolder.beside(StateFolder(kit, study.path).path)
    folder.path.mkdir()
    Journal(folder.answers).record({key_of((texts[0],)): Judgement(JudgementKind.LABEL, LABELS[0])})
    line = folder.answers.read_text().splitlines()[-1]
    with folder.answers.open("a") as file:
        file.writelines(line.replace(key_of((texts[0],)), key_of((text,))) + "\n" for text in texts[1:labelled])


def measure(args: argparse.Namespace, folder: Path, running: ExitStack) -> dict[str, float]:
    (model := folder / "model").mkdir()
    (model / "config.json").write_text("{}")
    (model / "model.safetensors").touch()
    study = running.enter_context(Study(folder, model, privacy="plain")).start_from().invite("ana")
    prepare(study, args.items, args.labelled)
    browser, began = running.enter_context(chromium()), time.perf_counter()
    address = address_of(study.run("join", study.kit("ana"), "--no-browser", "--state-dir", folder))
    Requests(address).post("consent")
    page = running.enter_context(tab(browser, address))
    page.wait_for_selector("#work")
    first_item = time.perf_counter() - began
    for _ in range(args.busy):
        running.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
    page.evaluate(WATCH)
    for press in range(args.presses):
        page.keyboard.press("1")
        page.wait_for_function("count => times.length > count", arg=press)
    times = sorted(page.evaluate("times"))
    replies = page.evaluate(REPLIES)
    assert Requests(address).get("state")["counts"]["label"] == args.labelled + args.presses
    return {
        "first_item_s": round(first_item, 1),
        "median_ms": round(statistics.median(times)),
        "p99_ms": round(times[len(times) * 99 // 100]),
        "slowest_ms": round(times[-1]),
        "median_request_ms": round(statistics.median(replies)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"items": 100_000, "labelled": 50_000, "presses": 300, "busy": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        print(json.dumps(vars(args) | measure(args, Path(folder), running)))


if __name__ == "__main__":
    main()
