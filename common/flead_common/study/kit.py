"""The kit: the one file that lets an annotator into a study, and the terms that they take part on."""

import json
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Annotated, Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from flead_common.errors import UserError
from flead_common.files import write_file
from flead_common.seeds import digest
from flead_common.study.addresses import Address
from flead_common.study.certificates import common_name, expiry_warning
from flead_common.study.migration import KIT_STEPS, newest, upgraded
from flead_common.study.model_pin import ModelPin
from flead_common.study.schema import Rule, build, flag, optional, text, texts, whole
from flead_common.study.settings import Agreed, Settings
from flead_common.study.training_config import TrainingConfig

FORM_CALL = "consent"
"""The call that fetches the present form. It is the only one that needs no agreement."""
KIT_VERSION = newest(KIT_STEPS)
LARGEST_KIT = 2**20
_FORMAT = "flead-kit"


def version_of(form: str | None) -> str:
    """What names a form's exact text. "" for a study that has no form."""
    return digest("consent", form)[:16] if form else ""


@dataclass(frozen=True, kw_only=True)
class Terms(Agreed):
    """What an annotator agrees to: the `Agreed` settings of one study, with its exact model."""

    study: Annotated[str, text]
    """The study's id."""
    model: ModelPin
    one_visit: Annotated[bool, flag] = False
    """Whether the client sends only one visit's sums, and refuses to train."""

    @classmethod
    def of(cls, study: str, settings: Settings, model: ModelPin) -> "Terms":
        """The terms of the study that has the id `study`, these `settings` and this pinned `model`."""
        agreed = {entry.name: getattr(settings, entry.name) for entry in fields(Agreed)}
        return cls(study=study, model=model, one_visit=settings.one_visit, **agreed)

    @property
    def fingerprint(self) -> str:
        """Covers what both sides must agree on. Aliases and marks only help one annotator to read their own file.

        `one_visit` is a limit that the client enforces by itself. Kits of earlier versions lack it, and stay valid.
        """
        agreed = {key: value for key, value in asdict(self).items() if key not in ("aliases", "discard", "one_visit")}
        noise = self.label_epsilon and float(self.label_epsilon)
        return digest(agreed | {"model": self.model.fingerprint, "label_epsilon": noise})


@Rule
def _pem(value: object) -> str:
    if isinstance(value, str) and value.isascii() and "-----BEGIN" in value:
        return value
    raise ValueError("PEM text")


@dataclass(frozen=True)
class Kit:
    address: Annotated[Address, Rule(Address.parse)]
    terms: Terms
    authority: Annotated[str, _pem]
    """The certificates that vouch for the server."""
    certificate: Annotated[str, _pem]
    key: Annotated[str, _pem] = field(repr=False)
    """The private key of `certificate`."""
    is_helper: Annotated[bool, flag] = False
    """Whether it is for a helper, who holds a key and labels nothing."""
    holders: Annotated[tuple[str, ...], texts] = ()
    """The key holders, as far as they were known when it was made."""
    may_be_one_visit: Annotated[bool, flag] = False
    """Whether the kit is too old to say if the study takes one visit."""
    max_length: Annotated[int, whole(8, 8192)] = TrainingConfig.max_length
    """With `question`, the study's setting when the kit was made, for 'flead check'."""
    question: Annotated[str | None, optional(text)] = None
    group: Annotated[str | None, optional(text)] = None
    """The group whose sum the annotator's answers are opened in, and whose view the operator so learns."""
    consent_form: str | None = None
    """The study's own form when the kit was made, so that it is shown before anything connects."""
    agreed_to: str = ""
    """The version of that form, or of a later one, that the annotator has agreed to. It is never in the file."""

    def __post_init__(self) -> None:
        try:
            x509.load_pem_x509_certificates(self.authority.encode())
            matches = load_pem_private_key(self.key.encode(), None).public_key() == self.own_certificate.public_key()
            _ = self.name, self.expires
        except (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion):
            raise UserError("a certificate or the key cannot be read.") from None
        if not matches:
            raise UserError("the key does not belong to the certificate.")

    @property
    def own_certificate(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.certificate.encode())

    @property
    def name(self) -> str:
        return common_name(self.own_certificate)

    @property
    def expires(self) -> datetime:
        return self.own_certificate.not_valid_after_utc

    @property
    def expiry_warning(self) -> str | None:
        return expiry_warning("Your kit", self.expires, "Ask the operator for a renewed one.")

    @property
    def needs_model(self) -> bool:
        """Whether taking part runs the pretrained model on the kit's own machine."""
        return not (self.is_helper or (self.terms.one_visit and self.terms.has_texts))

    def for_an_annotator(self) -> Self:
        if self.is_helper:
            raise UserError(f"This kit is for the helper {self.name}, who labels nothing. Use it with 'flead helper'.")
        return self

    def write(self, path: Path) -> None:
        content = {"format": _FORMAT, "version": KIT_VERSION, **asdict(self), "address": str(self.address)}
        del content["agreed_to"]
        write_file(path, json.dumps(content, indent=2).encode() + b"\n", private=True)

    @classmethod
    def read(cls, path: Path) -> "Kit":
        with path.open("rb") as file:
            data = file.read(LARGEST_KIT + 1)
        try:
            content = json.loads(data) if len(data) <= LARGEST_KIT else None
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict) or content.pop("format", None) != _FORMAT:
            raise UserError(
                f"{path} is not a FLEAD kit, or is damaged. The kit is the file that the operator sent you, and it "
                "comes before your label file on the command line."
            )
        if (version := content.pop("version", None)) not in range(1, KIT_VERSION + 1):
            raise UserError(f"{path} was made by another version of FLEAD. Upgrade FLEAD, or ask for a new kit.")
        try:
            if isinstance(content.get("terms"), dict):
                content = upgraded(content, int(version), KIT_STEPS)
                # A new study's default must not stand in for a term.
                if lacking := [entry.name for entry in fields(Agreed) if entry.name not in content["terms"]]:
                    raise UserError(f"its terms lack {', '.join(lacking)}.")
            return build(cls, content | {"agreed_to": ""})
        except UserError as error:
            raise UserError(f"{path} cannot be used, so ask the operator for a new kit. The fault: {error}") from None
