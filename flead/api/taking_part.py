"""Taking part in a study as an annotator, with labels that stay on this machine."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from flead.api.arguments import AnyPath, as_address, as_path, as_setting, log, optional_path
from flead_client import participation
from flead_client.consent import Consent, asks_for_consent
from flead_client.context import Options
from flead_client.events import Connected, Listener, Need, NextStep, Problem, Progress, Said
from flead_client.labels.source import LabelSource
from flead_client.state import StateFolder
from flead_client.texts.sheet import SheetClient
from flead_client.transport.link import ShutOut, Unanswered
from flead_common.errors import UserError
from flead_common.install import is_full, require_full
from flead_common.study.addresses import Address
from flead_common.study.kit import Kit
from flead_common.study.schema import duration
from flead_common.tables import ReadOptions, Source
from flead_common.tables.phrases import counted

_MODEL_WITHIN = 300.0


def _print(event: Said) -> None:
    if isinstance(event, Problem):
        log.warning("%s", event.text)
    elif not isinstance(event, Progress):
        print(event.text, flush=True)


def _seconds(time: str | float | timedelta | None) -> float | None:
    try:
        return None if time is None else duration(float(time) if isinstance(time, int) else as_setting(time))
    except ValueError as error:
        raise UserError(f"give_up_after: {time!r} is not allowed. Use {error}.") from None


def take_part(
    kit: AnyPath,
    labels: Source,
    *,
    once: bool = False,
    done: bool = False,
    agree: bool | Callable[[], bool] = False,
    options: ReadOptions | None = None,
    save_model: AnyPath | None = None,
    address: str | Address | None = None,
    give_up_after: str | float | timedelta | None = None,
    state_dir: AnyPath | None = None,
    model_dir: AnyPath | None = None,
    device: str = "auto",
    threads: int | None = None,
    take_over: bool = False,
    on_event: Callable[[Said], None] = _print,
) -> NextStep | None:
    """Take part as 'flead client' does, and return what the study needs of this annotator next.

    Args:
        kit: The annotator's kit file.
        labels: A path, several, a DataFrame or a list of records. Files are read again in each round.
        once: Return when what is asked now has been sent, and not when the study ends.
        done: Declare the labelling finished. A one-visit study sends nothing until it is.
        agree: Agree to the study's own consent form, if it has one, as it is when this run connects. That is
            remembered. Or a function, called after `on_event` has had a form, that returns whether they agree.
        options: How to read `labels`, such as which columns hold the text and the label.
        save_model: A new folder for the final model, in a study that hands out its texts.
        address: The server's HOST:PORT, in place of the one in the kit.
        give_up_after: How long to keep trying an unreachable server: seconds, a `timedelta`, or a string like "2h".
        state_dir: Where the client keeps its state: its key, its cache, and the log of what it has sent.
        model_dir: A local copy of the pretrained model, in place of a download.
        device: The torch device to train on, or "auto".
        threads: How many CPU threads to use. By default, half of the cores.
        take_over: Move the kit to this computer from another. This makes a new key for secure sums.
        on_event: Called with each event, in place of printing it.
    """
    own = Kit.read(as_path(kit)).for_an_annotator()
    terms = own.terms
    if save_model and not terms.has_texts:
        raise UserError("--save-model is for a study that hands out its texts, which this one does not.")
    participation.require_install(own)
    if save_model:
        require_full("--save-model")
    source = LabelSource.for_study(
        labels, terms, options or ReadOptions(), lambda text: on_event(Problem(text)), done=done
    )
    flags = Options(
        once=once,
        give_up_after=_seconds(give_up_after),
        state_dir=optional_path(state_dir),
        address=as_address(address),
        model_dir=optional_path(model_dir),
        device=device,
        threads=threads,
        take_over=take_over,
    )
    state, count = StateFolder(own, flags.state_dir), len(source.reading.examples)
    greeting = f"You are {own.name} in the study at {flags.address or own.address}."
    on_event(Said(f"{greeting} Found {counted(count, 'label')} in {source.name}."))
    on_event(Said(f"What is sent, and when, is written to {state.log}"))
    for warning in source.reading.warnings:
        on_event(Problem(warning))

    def run(agreed: Kit, flags: Options, listen: Listener) -> NextStep | None:
        if not terms.has_texts:
            return participation.take_part(agreed, source, flags, listen)
        assignment = SheetClient(agreed, state, source, flags.address, says_done=done)
        return _with_assigned_items(agreed, assignment, flags, listen, optional_path(save_model))

    return _with_consent(run, Consent(own, state), agree, flags, on_event)


def _with_consent(
    run: Callable[[Kit, Options, Listener], NextStep | None],
    consent: Consent,
    agree: bool | Callable[[], bool],
    flags: Options,
    on_event: Listener,
) -> NextStep | None:
    """Call `run` once the annotator has agreed, and again after each new form that they agree to."""
    has_connected = False

    def listen(event: Said) -> None:
        nonlocal has_connected
        has_connected |= isinstance(event, Connected)
        on_event(event)

    while True:
        # A flag cannot agree to a form that is written after the run has connected.
        kit = consent.obtain(on_event, agree if callable(agree) else lambda: agree and not has_connected)
        try:
            return run(kit, replace(flags, take_over=flags.take_over and not has_connected), listen)
        except ShutOut as error:
            if not asks_for_consent(error):
                raise
        consent.fetch(flags.address)
        on_event(Said("The study's consent form has changed."))


def helper(
    kit: AnyPath,
    *,
    once: bool = False,
    address: str | Address | None = None,
    give_up_after: str | float | timedelta | None = None,
    state_dir: AnyPath | None = None,
    take_over: bool = False,
    on_event: Callable[[Said], None] = _print,
) -> NextStep | None:
    """Hold a key for a study and open its sums, as 'flead helper' does. Returns what the study needs next.

    Args:
        kit: The helper's kit file.
        once: Register the key, open the sums that are ready and return, without waiting for the study to end.
        address: The server's HOST:PORT, in place of the one in the kit.
        give_up_after: How long to keep trying an unreachable server: seconds, a `timedelta`, or a string like "2h".
        state_dir: Where the helper keeps its key and its record of opened sums.
        take_over: Move the kit to this computer from another. This makes a new key.
        on_event: Called with each event, in place of printing it.
    """
    if not (own := Kit.read(as_path(kit))).is_helper:
        raise UserError(f"{kit} is an annotator's kit. Use it with 'flead client' or 'flead join'.")
    flags = Options(once, _seconds(give_up_after), optional_path(state_dir), as_address(address), take_over=take_over)
    state = StateFolder(own, flags.state_dir)
    on_event(Said(f"You are {own.name}, a helper of the study at {flags.address or own.address}."))
    on_event(Said(f"You see no text, label or update. {state.path} has your key, and the sums that you opened."))
    on_event(Said("Keep that folder, but never copy it or restore it from a backup: a sum could then open twice."))
    return participation.hold_key(own, flags, on_event)


def _with_assigned_items(
    kit: Kit, assignment: SheetClient, flags: Options, listen: Listener, out: Path | None
) -> NextStep | None:
    if out and out.exists():
        raise UserError(f"--save-model: {out} already exists. Name a new folder.")
    told = None

    def tell_progress(_: object = None) -> None:
        nonlocal told
        if assignment.current and (now := (assignment.labelled, len(assignment.items))) != told:
            told = now
            listen(Said(_progress(assignment, *now)))

    with suppress(Unanswered):
        assignment.sync()
    tell_progress()
    if assignment.current and assignment.strays:
        why = "A text may have been edited in your file, or removed by the operator."
        listen(Problem(f"Labels for texts outside your share are not used: {assignment.strays}. {why}"))
    with assignment.in_touch(tell_progress):
        step = participation.take_part(kit, assignment, flags, listen)
    if step and step.need == Need.ENDED:
        assignment.wait_for_model(_MODEL_WITHIN if out or not flags.once else 0)
    if out and assignment.downloads.has_model:
        assignment.downloads.write_model(out, flags.model_dir)
        listen(Said(f"The study's model is in {out}. 'flead predict' labels new texts with it."))
    elif out:
        listen(Problem("The study has no final model yet, so none was saved. Run this again once it is finished."))
    elif assignment.downloads.has_model:
        needs = "" if is_full() else " That needs the full FLEAD, and tells you how to get it."
        listen(Said(f"To get the study's model, run this again with --save-model and the name of a new folder.{needs}"))
    return step


def _progress(assignment: SheetClient, labelled: int, items: int) -> str:
    text = f"You have answered {labelled} of the {items} items in your share."
    if assignment.is_done and assignment.open_left:
        return f"{text} A blank in a row marked 'open sample' keeps votes from counting towards agreement."
    if not assignment.is_done:
        return (
            f"{text} Fill in the rest, or add --done to leave them blank. If your sheet lacks them, ask the operator "
            "for a new one."
        )
    return text
