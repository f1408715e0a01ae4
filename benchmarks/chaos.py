"""Kill, freeze and cut off a study's real processes, and check that it ends on the undisturbed model.

python -m benchmarks.chaos [--faults 120] [--seed 0]
"""

import argparse
import json
import tempfile
from pathlib import Path

from tests.support.chaos import NAMES, Chaos, run_to_the_end
from tests.support.study import Study
from tests.support.tiny import save_encoder

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    settings = {
        "privacy": "plain",
        "rounds": 3 * args.faults,
        "server_optimizer": "fedadam",
        "local_epochs": 2,
        "final_wait": "5m",
    }
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        model = save_encoder(work / "model")
        with Study(work / "disturbed", model, **settings) as study:
            chaos = Chaos(study.invite(*NAMES), args.seed)
            disturbed = chaos.run(args.faults).record
        with Study(work / "calm", model, **settings) as study:
            calm = run_to_the_end(study.invite(*NAMES)).record
    is_same = disturbed.hashes == calm.hashes
    print(json.dumps({"faults": chaos.faults.total(), **chaos.faults, "rounds": calm.round, "same_bits": is_same}))
    raise SystemExit(not is_same)
