"""Empty rounds on Flower's stock runtime."""

import re
import shutil
import statistics
import tempfile
from itertools import pairwise
from pathlib import Path

from benchmarks.speed.timing import TENSORS
from tests.support.superlink import federation

_PROJECT = """\
[project]
name = "empty-round"
version = "1.0.0"
description = "Rounds with no training"
license = "Apache-2.0"

[tool.flwr.app]
publisher = "flead"

[tool.flwr.app.components]
serverapp = "stock_app:server"
clientapp = "stock_app:client"

[tool.flwr.app.config]
"""


def stock_seconds(clients: int, size: int, skipped: int, rounds: int) -> float:
    """The median of a round."""
    config = {"clients": clients, "size": size, "tensors": TENSORS, "rounds": skipped + rounds}
    with tempfile.TemporaryDirectory() as name:
        (app := Path(name) / "app").mkdir()
        (app / "pyproject.toml").write_text(_PROJECT + "".join(f"{key} = {value}\n" for key, value in config.items()))
        shutil.copy(Path(__file__).with_name("stock_app.py"), app)
        with federation(Path(name), clients) as running:
            log = running.run(app)
    ends = [float(end) for end in re.findall(r"Round \d+ is done at ([\d.]+)", log)]
    if len(ends) != 1 + skipped + rounds or log.count(f"{clients} results and 0 failures") != skipped + rounds:
        raise RuntimeError(f"The stock runtime did not complete every round:\n{log}")
    return statistics.median(end - start for start, end in pairwise(ends[skipped:]))
