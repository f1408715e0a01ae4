"""A study, as its operator runs it."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

from flead.api.arguments import AnyPath, as_address, as_path, as_setting, local_folder, log, optional_path
from flead.api.serving import RunningServer
from flead_common.errors import FleadError, UserError
from flead_common.protocol.codes import State
from flead_common.study.addresses import Address
from flead_common.study.long_texts import count_cut
from flead_common.study.model_pin import tokenizer_folder, vector_size
from flead_common.study.presets import (
    ENGLISH_MODEL,
    LARGE_MODEL,
    MULTILINGUAL_MODEL,
    for_new_study,
    is_english,
    settings_from,
    with_defaults,
)
from flead_common.study.settings import Settings
from flead_server.membership import administration
from flead_server.membership.administration import KIT_DAYS
from flead_server.membership.authority import SERVER_DAYS, Authority, Pair, expiry_warnings, install_server_certificate
from flead_server.membership.roster import Roster
from flead_server.monitoring.cautions import of_too_few
from flead_server.storage.checkpoints import Checkpoints
from flead_server.storage.consent_form import write_consent_form
from flead_server.storage.folder import StudyFolder
from flead_server.storage.identity import Identity
from flead_server.texts.assignments import current_plan, is_large, require_texts
from flead_server.texts.files import TextFiles, batches, guidelines_in, text_in, write_guidelines
from flead_server.texts.progress import assignment_warnings

if TYPE_CHECKING:
    from flead_common.tables import Item, ReadOptions, Source
    from flead_server.export.model_folder import Exported
    from flead_server.links.signup import OpenedSignup
    from flead_server.monitoring.closing import Closing
    from flead_server.monitoring.status import Status
    from flead_server.texts.adding import AddedBatch
    from flead_server.texts.fitting import GroupComparison
    from flead_server.texts.removing import RemovedTexts

Certificate = tuple[AnyPath, AnyPath]
"""The files of a certificate that your own CA has issued, and of its key."""
OwnAuthority = tuple[AnyPath, AnyPath | None]
"""The files of your own CA's certificates and, if FLEAD is to issue with it, of its key."""


def _pair(files: Certificate | None) -> Pair | None:
    return (as_path(files[0]), as_path(files[1])) if files else None


def _authority(files: OwnAuthority | None) -> Authority | None:
    return Authority.read(as_path(files[0]), optional_path(files[1])) if files else None


def _new_settings(given: dict[str, object], *, is_english: bool = True) -> Settings:
    values = {key: as_setting(value) for key, value in given.items()}
    if "labels" not in with_defaults(values):
        raise UserError("labels: a study needs them. Add them as in --labels=negative,neutral,positive.")
    if isinstance(model := values.get("model"), str) and (local := local_folder(model)):
        values["model"] = str(local)
    settings = settings_from(for_new_study(values, is_english=is_english))
    if settings.task == "preference" and len(settings.labels) != 2:
        raise UserError("labels: a preference has two, one for each text. Leave --labels out to get first,second.")
    return settings


def read_items(texts: "Source", options: "ReadOptions | None", settings: Settings) -> "list[Item]":
    """Read `texts` as items of a study with these `settings`, and log how they were read."""
    from flead_common.tables import ReadOptions, read_texts

    options = replace(options or ReadOptions(), task=settings.task, vector_size=vector_size(settings.model))
    items = read_texts(texts, settings.rules, options)
    log.info("%s", items.report)
    for warning in items.warnings:
        log.warning("%s", warning)
    return items


def _in_english(items: "list[Item]") -> bool:
    return is_english(text for item in items for text in item.texts)


def _warn_of_unreadable(items: "list[Item]", settings: Settings, folder: StudyFolder) -> None:
    """Warn if the study's model is for another language than `items`, or would truncate them."""

    def tokenizer(is_needed: bool) -> Path | None:
        pin = Identity.read(folder).pin
        revision = settings.model_revision or (pin.revision if pin and pin.name == settings.model else None)
        return tokenizer_folder(settings.model, revision, folder.path, may_download=is_needed)

    if settings.model in (ENGLISH_MODEL, LARGE_MODEL) and not _in_english(items):
        log.warning(
            "These texts do not look English, and the study's model reads English best. For other languages, set model "
            "to %s before you invite anyone.",
            MULTILINGUAL_MODEL,
        )
    texts = (item.texts for item in items)
    if cut := count_cut(texts, settings.task, tokenizer, settings.max_length, settings.question):
        log.warning("%s", cut.with_remedy())


def warn_after_inviting(folder: StudyFolder) -> None:
    """Warn of certificates that expire soon, of too few annotators, and of texts that get too few votes."""
    settings, roster = folder.settings(), Roster(folder.roster)
    has_trained = any(Checkpoints(folder.checkpoints).rounds()) or folder.sums.exists()
    too_few = of_too_few(settings, len(roster.invited()), may_change=not has_trained, is_inviting=True)
    for warning in [*expiry_warnings(folder, roster), *too_few, *assignment_warnings(folder, settings)]:
        log.warning("%s", warning)


class Study:
    """The study in the folder `path`. Each method does what the command of its name does."""

    def __init__(self, path: AnyPath) -> None:
        self.path = as_path(path)
        self._folder = StudyFolder(self.path)
        self._folder.require()
        self._server: RunningServer | None = None

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    @classmethod
    def create(
        cls,
        path: AnyPath,
        /,
        labels: Iterable[object] | None = None,
        *,
        texts: "Source | None" = None,
        guidelines: AnyPath | None = None,
        consent: AnyPath | None = None,
        options: "ReadOptions | None" = None,
        certificate: Certificate | None = None,
        authority: OwnAuthority | None = None,
        **settings: object,
    ) -> Self:
        """Create a study, as 'flead init' does.

        With `texts`, the study hands them out. It then takes one visit from each annotator, with a model that suits the
        texts' language, unless the task or a setting calls for rounds.

        Args:
            path: The new study's folder.
            labels: The labels that annotators choose from. Numbers become text.
            texts: The texts to hand out: a path, several, a DataFrame, or a list of records, strings or pairs.
            guidelines: A Markdown file to hand out with the texts.
            consent: A Markdown file with the study's own consent form.
            options: How to read `texts`, such as which columns hold the text.
            certificate: The files of a server certificate from your own CA, and of its key.
            authority: The files of your own CA's certificates and, if FLEAD is to issue with it, of its key.
            **settings: The keys of study.yaml, and `preset`. A duration is a string such as "14d", or a `timedelta`.
        """
        from flead_server.texts.adding import add_batch

        given = settings if labels is None else {**settings, "labels": labels}
        given = given if texts is None else {**given, "has_texts": True}
        chosen = _new_settings(given)
        if guidelines is not None and not chosen.has_texts:
            raise UserError("Guidelines are handed out with a study's texts. Give --texts too.")
        text = None if guidelines is None else guidelines_in(as_path(guidelines))
        items = [] if texts is None else read_items(texts, options, chosen)
        # The settings say how to read the texts, whose language then decides the default model.
        chosen = _new_settings(given, is_english=_in_english(items))

        def complete(draft: StudyFolder) -> None:
            if consent is not None:
                cls(draft.path).set_consent(consent)
            if items:
                add_batch(draft, items)
            if text is not None:
                write_guidelines(TextFiles(draft), text)
            _warn_of_unreadable(items, chosen, draft)

        folder = StudyFolder(as_path(path))
        administration.create_study(folder, chosen, _authority(authority), _pair(certificate), complete)
        return cls(path)

    @property
    def settings(self) -> Settings:
        """What study.yaml says now."""
        return self._folder.settings()

    def add(
        self,
        texts: "Source | None" = None,
        *,
        guidelines: AnyPath | None = None,
        options: "ReadOptions | None" = None,
        open_sample: int = 0,
        choose: int | None = None,
    ) -> "AddedBatch":
        """Hand out another batch of texts, or replace the guidelines. New texts reopen a finished study.

        Args:
            texts: The new texts, in any form that `create` takes.
            guidelines: A Markdown file that replaces the study's guidelines. Earlier versions are kept.
            options: How to read `texts`, such as which columns hold the text.
            open_sample: How many of the new texts are an open sample of their own, at most the setting of that name.
            choose: Add only so many of `texts`: those that the one-visit model expects to learn most from.
        """
        from flead_server.texts.adding import add_batch, next_to_be_labelled
        from flead_server.texts.selection import most_informative

        require_texts(self._folder, settings := self.settings)
        text = None if guidelines is None else guidelines_in(as_path(guidelines))
        items = [] if texts is None else read_items(texts, options, settings)
        items = items if choose is None else most_informative(self._folder, items, choose)
        # Guidelines that were edited by hand belong to the batches so far.
        write_guidelines(files := TextFiles(self._folder), None)
        batch = add_batch(self._folder, items, open_sample, is_chosen=choose is not None)
        if is_large(files, settings):
            self._reassign()
        if text is not None:
            write_guidelines(
                files, text, files.batch_count if batch.added else next_to_be_labelled(self._folder, settings)
            )
        if open_sample and not batches(files)[0].time:
            log.warning(
                "An earlier version of FLEAD began this study. Its kits allow one open sample only, and refuse this "
                "batch. Send whoever still has one a new kit, from 'flead invite --renew'."
            )
        _warn_of_unreadable(items, settings, self._folder)
        return batch

    def remove(self, *texts: str | int) -> "RemovedTexts":
        """Take texts out of the study for good. Returns their items, and in `remains` what that cannot undo.

        Args:
            *texts: For each, its id, the whole text, a passage that no other text has, or an image's file.
        """
        from flead_server.texts.removing import remove_texts

        return remove_texts(self._folder, [str(each) for each in texts])

    def invite(
        self,
        name: str,
        out: AnyPath,
        *,
        renew: bool = False,
        days: float = KIT_DAYS,
        certificate: Certificate | None = None,
        helper: bool = False,
        group: str | None = None,
    ) -> Path:
        """Write a kit, and return its path. The kit holds its owner's private key.

        Args:
            name: The name of the annotator or helper.
            out: The kit file to write.
            renew: Issue a new kit to someone who is already invited.
            days: How long the kit's certificate is valid.
            certificate: The files of a certificate from your own CA, and of its key, to use in the kit.
            helper: Invite a helper: someone other than you, who holds the key to the study's sums and labels nothing.
            group: In a one-visit study, the annotator's group. Each group of three or more gets a model of its own.
        """
        administration.invite(
            self._folder, name, as_path(out), renew=renew, days=days, own=_pair(certificate), helper=helper, group=group
        )
        warn_after_inviting(self._folder)
        return as_path(out)

    def invite_by_link(
        self, name: str, *, renew: bool = False, days: float = KIT_DAYS, group: str | None = None
    ) -> str:
        """Invite someone to label in a browser, and return their link. Whoever has it can take part as them.

        Args:
            name: The annotator's name.
            renew: Issue another link to someone who is already invited.
            days: How long the link is valid.
            group: The annotator's group, as for `invite`.
        """
        return administration.invite_by_link(self._folder, name, renew=renew, days=days, group=group)

    def signup(self, *, cap: int | None = None) -> "OpenedSignup":
        """Let anybody sign up, and return the address as `url`. Sign-ups end when the next sum is opened.

        Args:
            cap: The most sign-ups to take, counting those who never send. By default, twice as many as are needed.
        """
        from flead_server.links.signup import open_signup

        return open_signup(self._folder, cap)

    def set_consent(self, form: AnyPath) -> None:
        """Replace the study's consent form with the Markdown file `form`. Everyone is asked to agree to it again."""
        if not (text := text_in(as_path(form), "--consent")).strip():
            raise UserError(f"--consent: {form} is empty. Write the study's consent form in it.")
        write_consent_form(self._folder, text)

    def report(self, out: AnyPath) -> Path:
        """Write the study's report, as HTML and JSON, into the folder `out`. Returns the page's path."""
        from flead_server.report import write_report

        return write_report(self._folder, as_path(out))

    def set_checks(self, checks: "Source", *, options: "ReadOptions | None" = None) -> int:
        """Replace the attention checks that are mixed into the items of links, and return how many there are.

        Args:
            checks: Texts, each with its one right label, in any form that an annotator's labels may have.
            options: How to read them, such as which column holds the label.
        """
        from flead_common.tables import ReadOptions, read_labels
        from flead_server.texts.checks import write_checks

        administration.require_link_study(settings := self.settings)
        read = read_labels(checks, settings.rules, replace(options or ReadOptions(), task=settings.task))
        log.info("%s", read.report)
        write_checks(TextFiles(self._folder), settings.task, read.examples)
        return len(read.examples)

    def serve(self, *, bind: str | Address | None = None, monitor: str | Address | None = None) -> RunningServer:
        """Run the server in the background. It stops at the end of a `with` block, or at `.stop()`.

        Args:
            bind: The HOST:PORT to listen on, in place of the one in study.yaml.
            monitor: The HOST:PORT on which to serve the monitoring page and metrics.
        """
        self._server = RunningServer(self.path.absolute(), as_address(bind), as_address(monitor))
        return self._server

    def status(self) -> "Status":
        """The study's status, whose fields are the keys of 'flead status --json'."""
        from flead_server.monitoring.status import study_status

        return study_status(self._folder)

    def wait(self, timeout: float | None = None) -> "Status":
        """Wait until the study is finished, and return its status. Raises TimeoutError after `timeout` seconds."""
        from flead_server.monitoring.live import is_running

        end = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            was_running = is_running(self._folder)
            if (status := self.status()).state == State.FINISHED:
                return status
            if self._server:
                self._server.check()
            if not was_running:
                raise FleadError(f"No server is running on {self.path}, so it cannot finish. Wait inside serve().")
            if time.monotonic() > end:
                raise TimeoutError(f"The study is not finished: {status!r}")
            time.sleep(0.2)

    def close(self) -> "Closing":
        """Stop waiting, and close the open round with the updates that have come. Returns who is `left_out`."""
        from flead_server.monitoring.closing import close_round

        return close_round(self._folder)

    def pause(self) -> None:
        """Pause the study: no round opens or closes until `resume`."""
        administration.set_paused(self._folder, True)

    def resume(self) -> None:
        """Let a paused study go on."""
        administration.set_paused(self._folder, False)

    def revoke(self, name: str) -> None:
        """Revoke the kit of `name`. What they contributed to completed rounds stays in the model."""
        administration.revoke(self._folder, name)
        self._reassign()

    def withdraw(self, name: str) -> Path:
        """Withdraw the annotator `name`, and return the path of their receipt. This cannot be undone.

        Everything that their labels have shaped is deleted, to be trained again without them.
        """
        from flead_server.texts.adding import plan_after_withdrawal
        from flead_server.withdrawal.erasure import begin, wait_until_done
        from flead_server.withdrawal.notices import receipt_path

        settings = self.settings
        begun = begin(self._folder, administration.find_annotator(self._folder, name))
        self._reassign()
        done = wait_until_done(self._folder, settings, begun.number, log.warning)
        plan_after_withdrawal(self._folder)
        return receipt_path(self._folder, done)

    def _reassign(self) -> None:
        """Reassign the texts now, so that a departed annotator leaves progress.json even if no server runs."""
        if self._folder.texts.exists():
            current_plan(TextFiles(self._folder), self.settings)

    def renew(
        self,
        *,
        days: float = SERVER_DAYS,
        certificate: Certificate | None = None,
        new_ca: bool = False,
        authority: OwnAuthority | None = None,
    ) -> datetime:
        """Issue a new server certificate, and return when it expires.

        Args:
            days: How long the certificate is valid.
            certificate: The files of a server certificate from your own CA, and of its key, to install instead.
            new_ca: Replace the study's CA too. Every kit must then be renewed.
            authority: With `new_ca`, the files of your own CA's certificates and key. By default FLEAD makes a CA.
        """
        if authority and not new_ca:
            raise UserError(
                "--ca-cert replaces the study's CA, and every kit then stops working. Add --new-ca to do that."
            )
        study, host = Identity.read(self._folder).id, self.settings.address.host
        issuer = (_authority(authority) or Authority.create(study)) if new_ca else None
        with administration.editing(self._folder):
            renewed = install_server_certificate(self._folder, study, host, days, _pair(certificate), issuer)
        return renewed.not_valid_after_utc

    def export(
        self,
        out: AnyPath,
        *,
        round: int | str = "best",
        force: bool = False,
        calibrate: bool = True,
        model_dir: AnyPath | None = None,
        group: str | None = None,
    ) -> "Exported":
        """Write a round's model, and return which round that is, why, and its temperature.

        Args:
            out: The folder to write, which must be new unless `force` is given.
            round: "best", "last" or the number of a round.
            force: Replace an earlier export in `out`. Nothing else is ever replaced.
            calibrate: Scale the probabilities by the temperature that fits the held-out labels best.
            model_dir: A local copy of the pretrained model, in place of a download.
            group: Write the model of this group alone.
        """
        from flead_server.export.model_folder import export
        from flead_server.texts.fitting import group_head

        if isinstance(round, str) and round not in ("best", "last"):
            raise UserError(f"round: {round!r} is not allowed. Use 'best', 'last' or the number of a round.")
        if group is not None and isinstance(round, int):
            raise UserError("--round: a group's model is fitted to all of its sums. Drop --round.")
        head = None if group is None else group_head(self._folder, group)
        place, pretrained = as_path(out), optional_path(model_dir)
        return export(self._folder, place, round, pretrained, log.warning, force=force, calibrate=calibrate, group=head)

    def compare_groups(self, most: int = 20) -> "GroupComparison":
        """Each group's view, and the `most` texts on which the groups' models differ most."""
        from flead_server.texts.fitting import compare_groups

        return compare_groups(self._folder, most)
