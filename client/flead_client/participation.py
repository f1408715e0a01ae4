"""Taking part in a study: the client's parts, put together for one kit."""

from collections.abc import Callable

from flead_client.context import ClientContext, Options
from flead_client.events import Listener, NextStep, Said
from flead_client.labelling import Labels
from flead_client.responder import Responder
from flead_client.session import AnnotatorSession, HelperSession
from flead_client.state import LastHeard, StateFolder
from flead_client.training.model_cache import Machine
from flead_common.install import require_full
from flead_common.study.kit import Kit
from flead_common.study.model_pin import fetch_model


def require_install(kit: Kit) -> None:
    """Refuse a light install if `kit` needs the model. Call it before anyone labels, so that they find out early."""
    if kit.needs_model:
        require_full("This study runs its model on your computer, which")


def hold_key(kit: Kit, options: Options, listen: Listener) -> NextStep | None:
    """Run a helper until the study ends or, with `once`, until no sum is ready. Otherwise as `take_part`."""
    with (state := StateFolder(kit, options.state_dir)).held():
        client = ClientContext(kit, state, options, listen)
        with client.connection:
            return HelperSession(client).run()


def take_part(
    kit: Kit, labels: Labels, options: Options, listen: Listener, must_stop: Callable[[], bool] = bool
) -> NextStep | None:
    """Run an annotator's client until the study ends or, with `once`, until the open round is answered.

    Args:
        kit: The annotator's kit.
        labels: Their labels.
        options: The client's flags.
        listen: Hears every event, on any thread.
        must_stop: Asked between steps, and during training, whether to end the client early.

    Returns:
        What the study needs of the annotator next.

    Raises:
        ShutOut: The server refuses the kit.
        GaveUp: The server stays out of reach.
    """
    with (state := StateFolder(kit, options.state_dir)).held():
        labels.remember_in(state.path)
        if options.device not in ("auto", "cpu") and kit.needs_model:
            from flead_common.learning.devices import choose_device

            choose_device(options.device)
        if state.standing != LastHeard.OPEN and not kit.terms.one_visit:
            listen(Said("You have already done your part in the last round. Looking whether the server asks for more."))
        client = ClientContext(kit, state, options, listen, must_stop)
        if kit.needs_model:
            listen(
                Said(f"Getting the model {kit.terms.model.title} ready. The first time, it may have to be downloaded.")
            )
        # Connecting registers the key, which the other annotators may be waiting for. So it comes before the download.
        with client.connection:
            folder = fetch_model(kit.terms.model, options.model_dir) if kit.needs_model else None
            machine = Machine(folder, options.device, options.threads, state.cache)
            return AnnotatorSession(client, Responder(client, labels, machine)).run()
