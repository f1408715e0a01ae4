"""The annotator as a stock `ClientApp`. The runtime starts a process for each message, so only the cache stays warm."""

import argparse
import shlex
from contextlib import closing
from pathlib import Path

from flwr.app import ConfigRecord, Context, Message, MessageType, RecordDict
from flwr.clientapp import ClientApp

from flead.cli.commands.client import add_arguments
from flead.cli.file_flags import read_options
from flead.flower.bridge import INTRODUCTION, in_memory
from flead.terminal.text import warn
from flead_client import wording
from flead_client.state import StateFolder
from flead_client.training.annotator import Annotator
from flead_client.training.model_cache import Machine
from flead_common.errors import UserError
from flead_common.protocol.codes import Outcome
from flead_common.protocol.messages import Answer
from flead_common.study.kit import Kit, version_of
from flead_common.study.model_pin import fetch_model
from flead_common.tables import read_labels

app = ClientApp()


def _simulated(context: Context) -> list[str]:
    folder, place = Path(str(context.run_config["annotators"])), int(context.node_config["partition-id"])
    kit = sorted(folder.glob("*.kit"))[place]
    (file,) = (path for path in folder.iterdir() if path.stem == kit.stem and path != kit)
    return [str(kit), str(file), *shlex.split(str(context.run_config["flags"]))]


def _arguments(context: Context) -> argparse.Namespace:
    """Those of `flead client`. A real node's are its own, so that no run can point it at another file."""
    parser, own = argparse.ArgumentParser(prog="flags"), context.node_config
    add_arguments(parser)
    if "kit" in own and "labels" in own:
        return parser.parse_args([str(own["kit"]), str(own["labels"]), *shlex.split(str(own.get("flags", "")))])
    if "partition-id" in own and "kit" not in own:
        return parser.parse_args(_simulated(context))
    raise UserError("Start the SuperNode with --node-config \"kit='FILE' labels='FILE'\".")


def _answer(message: Message, context: Context) -> Message:
    args = _arguments(context)
    # A node cannot fetch a form or ask anyone, so --agree is to the one in its kit.
    if (kit := Kit.read(args.kit)).consent_form and not args.agree:
        raise UserError(f"{kit.consent_form}\nTo agree to this consent form, add --agree to the node's flags.")
    if message.metadata.message_type == MessageType.QUERY:
        facts = ConfigRecord(
            {"name": kit.name, "terms": kit.terms.fingerprint, "agreed_to": version_of(kit.consent_form)}
        )
        return Message(RecordDict({INTRODUCTION: facts}), reply_to=message)
    examples = read_labels(args.file, kit.terms.rules, read_options(args, kit.terms)).examples
    with (state := StateFolder(kit, args.state_dir)).held():
        machine = Machine(fetch_model(kit.terms.model, args.model_dir), args.device, args.threads, state.cache)
        with closing(Annotator.with_state(kit, state, machine, lambda: examples, warn=warn)) as own:
            reply = own.app()(message, context)
        state.note(f"To a Flower SuperLink: sending {wording.contents(reply)}.")
    if reply.has_error():
        warn(f"No update: {own.problem}")
    return reply


def _reply(message: Message, context: Context) -> Message:
    """Send only a fixed code for an exception. The stock runtime would send its text, which may quote a label file."""
    try:
        reply = _answer(message, context)
    except (Exception, SystemExit) as error:
        warn(f"Error: {error}")
        reply = Answer(Outcome.FAILED).reply_to(message)
    if reply.has_error():
        return Message(reply.error, reply_to=message)
    return Message(in_memory(reply.content), reply_to=message)


app.query()(_reply)
app.train()(_reply)
app.evaluate()(_reply)
