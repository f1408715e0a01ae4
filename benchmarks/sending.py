"""What sending 1,000 labels in one visit costs an annotator: the whole `flead client --once` process.

    python -m benchmarks.sending [--flead PATH]

`--flead` names another install's command, such as the light one's. The server reads the texts with a tiny random
model, which makes no difference to a client: it gets 97 numbers for each text from any model.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from flead import Study, helper
from tests.support.processes import free_port
from tests.support.tiny import FILLER, LABELS, labelled, save_encoder, write_labels

LABELLED = 1000
RUNS = 5
# A child's peak memory starts at its parent's, so a small process starts the client.
_MEASURE = """
import resource, subprocess, sys
said = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=True).stdout
assert "The server has your answers, as one sum" in said, said
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def cost(command: list[str]) -> tuple[float, float]:
    """CPU seconds, and peak memory in MB."""
    printed = subprocess.run([sys.executable, "-c", _MEASURE, *command], stdout=subprocess.PIPE, check=True).stdout
    seconds, memory = map(float, printed.split())
    return seconds, memory / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--flead", default=str(Path(sys.executable).with_name("flead")))
    flead, draw = parser.parse_args().flead, random.Random(0)
    rows = [(" ".join([text, *draw.choices(FILLER, k=25)]), label) for text, label in labelled(LABELLED)]
    with tempfile.TemporaryDirectory() as scratch:
        folder, os.environ["FLEAD_STATE_DIR"] = Path(scratch), scratch
        settings = {"model": save_encoder(folder / "model"), "address": f"127.0.0.1:{free_port()}", "overlap": RUNS + 2}
        study = Study.create(folder / "study", LABELS, texts=[text for text, _ in rows], **settings)
        partner = study.invite("partner", folder / "partner.kit", helper=True)
        kits = [study.invite(f"a{number}", folder / f"{number}.kit") for number in range(RUNS + 2)]
        labels = write_labels(folder / "labels.csv", rows)
        with study.serve():
            helper(partner, once=True, on_event=bool)
            # The first waits while the server reads the texts, and the last never comes, so that no sum is opened.
            _, *costs = (cost([flead, "client", str(kit), str(labels), "--once"]) for kit in kits[:-1])
    seconds, memory = zip(*costs, strict=True)
    print(f"{LABELLED:,} labels, {RUNS} annotators: median {statistics.median(seconds):.2f} CPU seconds ", end="")
    print(f"({min(seconds):.2f} to {max(seconds):.2f}), at most {max(memory):.0f} MB")


if __name__ == "__main__":
    main()
