"""Runs `flead` commands in steps, with whichever FLEAD is on the path. The argument is a JSON list of steps.

A step's commands run at once, each in a process of its own. It ends when all but its servers have ended or, if it has
patterns in `until`, when each of them matches a file. What still runs is then killed. Processes are forked after the
imports, which would otherwise take most of the time.
"""

import json
import multiprocessing
import sys
import time
from pathlib import Path

import peft  # noqa: F401
import transformers.models.bert.modeling_bert  # noqa: F401

from flead.cli import main


def run(commands, until=(), edits=()):
    for name, old, new in edits:
        Path(name).write_text(Path(name).read_text("utf-8").replace(old, new), "utf-8")
    fork, end = multiprocessing.get_context("fork"), time.monotonic() + 240
    processes = [fork.Process(target=lambda each=each: sys.exit(main(each))) for each in commands]
    awaited = [process for command, process in zip(commands, processes, strict=True) if command[0] != "server"]
    for process in processes:
        process.start()
    try:
        while not all([any(Path().glob(each)) for each in until] or [each.exitcode == 0 for each in awaited]):
            if any(process.exitcode for process in processes) or time.monotonic() > end:
                sys.exit(f"{commands} ended with {[process.exitcode for process in processes]}")
            time.sleep(0.05)
    finally:
        for process in processes:
            process.kill()
            process.join()


for step in json.loads(sys.argv[1]):
    run(**step)
