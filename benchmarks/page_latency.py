"""How soon the annotator's page shows its first item, and the next one after a key press, with the label stored.

    python benchmarks/page_latency.py join [--items 100000] [--labelled 50000] [--presses 300] [--busy 2]
    python benchmarks/page_latency.py link [--items 10000] [--presses 300] [--busy 2]

`join` runs `flead join` as its own process, with a share on disk and no server to reach. Its first item is timed from
the command's start. `link` opens a personal link with an empty cache, over an emulated line of 10 Mbit/s with a round
trip of 40 ms. Its first item is timed from the navigation, with "I agree" pressed as soon as it shows.

Chromium's clock times each press, to the end of the frame that shows the next item. `--busy` keeps so many cores busy
meanwhile, as training does.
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

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from flead_client.page.folder import LabelFolder
from flead_client.page.journal import Journal, Judgement, JudgementKind
from flead_client.state import StateFolder
from flead_common.study.kit import Kit
from flead_common.texts.assignment import key_of
from tests.support.links import Sender, link_study
from tests.support.page import Requests, address_of, chromium, give_share, profile, sees, tab
from tests.support.processes import wait_until
from tests.support.study import Study
from tests.support.tiny import FILLER, LABELS, save_encoder

WATCH = """() => {
    window.times = [];
    let pressed;
    addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
    const note = () => requestAnimationFrame(() => setTimeout(() => times.push(performance.now() - pressed)));
    new MutationObserver(note).observe(document.getElementById("content"), { childList: true });
}"""
AGREE = """
new MutationObserver(() => {
    const shows = (id) => document.getElementById(id)?.checkVisibility();
    if (!window.consentAt && shows("agree")) (window.consentAt = performance.now()), agree.click();
    if (shows("work")) requestAnimationFrame(() => setTimeout(() => (window.itemAt ??= performance.now())));
}).observe(document, { subtree: true, attributes: true });
"""
BYTES = """until => performance.getEntries().filter((entry) => entry.startTime < until && entry.responseEnd < until)
    .reduce((sum, entry) => sum + entry.transferSize, 0)"""
LINE = {"offline": False, "latency": 40, "downloadThroughput": 1.25e6, "uploadThroughput": 1.25e6}


def made_up_texts(count: int) -> list[str]:
    """Of 25 words. Five are random letters, so that they do not compress much better than real texts."""
    draw = random.Random(0)
    return [" ".join([*draw.choices(FILLER, k=20), *(draw.randbytes(4).hex() for _ in range(5))]) for _ in range(count)]


def prepare(study: Study, items: int, labelled: int) -> None:
    """The journal gets a line for each label, as if each had been given by hand."""
    kit = Kit.read(study.kit("ana"))
    kit = replace(kit, terms=replace(kit.terms, has_texts=True))
    kit.write(study.kit("ana"))
    texts = made_up_texts(items)
    give_share(kit, study.path, texts)
    folder = LabelFolder.beside(StateFolder(kit, study.path).path)
    folder.path.mkdir()
    Journal(folder.answers).record({key_of((texts[0],)): Judgement(JudgementKind.LABEL, LABELS[0])})
    line = folder.answers.read_text().splitlines()[-1]
    with folder.answers.open("a") as file:
        file.writelines(line.replace(key_of((texts[0],)), key_of((text,))) + "\n" for text in texts[1:labelled])


def open_join(args: argparse.Namespace, folder: Path, running: ExitStack):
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
    return page, {"first_item_s": round(time.perf_counter() - began, 1)}


def open_link(args: argparse.Namespace, folder: Path, running: ExitStack):
    def new_study(model, **settings):
        return running.enter_context(Study(folder, model, **settings))

    rows, patches = [{"text": text} for text in made_up_texts(args.items)], pytest.MonkeyPatch()
    served = link_study(new_study, save_encoder(folder / "model"), running, patches, rows, open_sample=0)
    link, *_ = [served.operator.invite_by_link(name) for name in ("ana", "bo", "cy")]
    Sender(link).state()
    storage = running.enter_context(profile(running.enter_context(chromium())))
    storage.add_init_script(AGREE)
    network = storage.new_cdp_session(page := storage.new_page())
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", LINE)
    page.goto(link)
    sees(page, "#position", f"Item 1 of {args.items:,}")
    wait_until(lambda: page.evaluate("import('./labelling.js').then((own) => own.isLoaded() && window.itemAt)"))
    consent, item, loaded = page.evaluate("[consentAt, itemAt, performance.now()]")
    times = {"consent_s": consent, "first_item_s": item, "all_items_s": loaded}
    sizes = {"first_item_kb": page.evaluate(BYTES, item), "all_items_kb": page.evaluate(BYTES, loaded)}
    figures = {name: round(value / 1000, 2) for name, value in times.items()}
    return page, figures | {name: round(value / 1000) for name, value in sizes.items()}


def measure(args: argparse.Namespace, folder: Path, running: ExitStack) -> dict[str, float]:
    page, figures = {"join": open_join, "link": open_link}[args.mode](args, folder, running)
    for _ in range(args.busy):
        running.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
    page.evaluate(WATCH)
    for press in range(args.presses):
        page.keyboard.press("1")
        wait_until(lambda press=press: page.evaluate("times.length") > press)
    times = sorted(page.evaluate("times"))
    page.reload()
    sees(page, "#counts", f"{args.labelled + args.presses:,} of {args.items:,} done")
    return figures | {
        "median_ms": round(statistics.median(times)),
        "p99_ms": round(times[len(times) * 99 // 100]),
        "slowest_ms": round(times[-1]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    modes = parser.add_subparsers(dest="mode", required=True)
    for mode, defaults in {"join": {"items": 100_000, "labelled": 50_000}, "link": {"items": 10_000}}.items():
        own = modes.add_parser(mode)
        own.set_defaults(labelled=0)
        for name, default in (defaults | {"presses": 300, "busy": 0}).items():
            own.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        print(json.dumps(vars(args) | measure(args, Path(folder), running)))


if __name__ == "__main__":
    main()
