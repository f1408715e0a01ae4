"""Runs several `flead` commands at once, and stops the servers among them once the rest have ended.

Each is a process of its own. They are forked after the imports, which would otherwise take most of the time.
"""

import json
import multiprocessing
import sys

import peft  # noqa: F401
import transformers.models.bert.modeling_bert  # noqa: F401

from flead.cli import main

commands = json.loads(sys.argv[1])
fork = multiprocessing.get_context("fork")
processes = [fork.Process(target=lambda each=each: sys.exit(main(each))) for each in commands]
for process in processes:
    process.start()
try:
    for command, process in zip(commands, processes, strict=True):
        if "--stay" not in command:
            process.join(240)
            if process.exitcode != 0:
                sys.exit(f"{command} ended with {process.exitcode}")
finally:
    for process in processes:
        process.terminate()
        process.join()
