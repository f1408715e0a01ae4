"""The audits of docs/benchmarks.md. Each one's findings are stored, and the page is written from all of them."""

import argparse
import json
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.audits.publishing import publish
from benchmarks.public_sets import ONE_THREAD, data_folder, read, store
from flead_lab.auditing.audit import audit

FIGURES = Path(__file__).with_name("figures.json")
ENGLISH = "sentimp/uk_extended_without_discarded.csv", None
BREXIT = "lewidi2023/HS-Brexit_train.json", "lewidi2023/HS-Brexit_test.json"
VISIT = {"preset": "one-visit"}
ON_SENTIMENT = VISIT | {"question": "The sentiment of this tweet is positive."}
ON_HATE = VISIT | {"question": "This tweet is hateful towards immigrants or Muslims."}

AUDITS = {
    "english-rounds-3": (ENGLISH, {}, None, ()),
    "brexit-rounds-6": (BREXIT, {}, 6, ()),
    "brexit-rounds-3": (BREXIT, {}, 3, ()),
    "brexit-rounds-1": (BREXIT, {}, 1, (4.0, 2.0)),
    **{f"brexit-visit-{overlap}": (BREXIT, ON_HATE, overlap, ()) for overlap in (6, 3, 1)},
    **{f"english-visit-{overlap}": (ENGLISH, ON_SENTIMENT, overlap, ()) for overlap in (3, 1)},
}
"""The files, the settings, the annotators an item, and the values of label_epsilon."""


def _audited(name: str) -> dict[str, object]:
    files, values, overlap, epsilons = AUDITS[name]
    (pooled, test), began = (file and read(data_folder(), file) for file in files), time.process_time()
    found = asdict(audit(pooled, values, test=test, epsilons=epsilons, overlap=overlap, hardware=ONE_THREAD))
    kept = {key: found[key] for key in ("labels", "dissenting", "findings", "differences", "searches")}
    return kept | {"cpu_seconds": round(time.process_time() - began)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audits", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(AUDITS)} (default: those not stored)"
    )
    if unknown := set(names := parser.parse_args().names) - set(AUDITS):
        parser.error(f"there is no audit {min(unknown)!r}.")
    for name in names or sorted(AUDITS.keys() - json.loads(FIGURES.read_text()).keys()):
        store(FIGURES, name, _audited(name))
    publish(json.loads(FIGURES.read_text()))


if __name__ == "__main__":
    main()
