"""The kit: the one file that lets an annotator into a study, and the terms that they take part on."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self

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
from flead_common.study.schema import Rule, build, choice, flag, number, optional, text, text_mapping, texts, whole
from flead_common.study.settings import DELTA, EPSILON, LARGEST_OPEN_SAMPLE, PRIVACY, Agreed, Settings
from flead_common.study.tasks import TASKS
from flead_common.study.training_config import TrainingConfig

KIT_VERSION = newest(KIT_STEPS)
LARGEST_KIT = 2**20
_FORMAT = "flead-kit"


@dataclass(frozen=True)
class Terms(Agreed):
    """What an annotator agrees to. Most fields are the settings of the same name."""

    study: Annotated[str, text]
    """The study's id."""
    task: Annotated[str, choice(*TASKS)]
    labels: Annotated[tuple[str, ...], texts]
    aliases: Annotated[Mapping[str, str], text_mapping]
    discard: Annotated[tuple[str, ...], texts]
    model: ModelPin
    privacy: Annotated[str, choice(*PRIVACY)]
    label_epsilon: Annotated[float | None, optional(number(0.1, 20))] = None
    """How much noise each label gets."""
    epsilon: Annotated[float, number(0.1, 100)] = EPSILON
    """One visit's bound on any one answer, under secure."""
    delta: Annotated[float, number(1e-12, 1e-2)] = DELTA
    one_visit: Annotated[bool, flag] = False
    """Whether the client sends only one visit's sums, and refuses to train."""
    class_counts: Annotated[bool, flag] = False
    """Whether held-out totals are also counted by class."""
    has_texts: Annotated[bool, flag] = False
    """Whether the study hands out texts, and sees how many are labelled."""
    open_sample: Annotated[int, whole(0, LARGEST_OPEN_SAMPLE)] = 0
    """How many texts have their vote totals revealed."""

    @classmethod
    def of(cls, study: str, settings: Settings, model: ModelPin) -> "Terms":
        shared = {entry.name: getattr(settings, entry.name) for entry in fields(cls) if entry.name != "study"}
        values: dict[str, Any] = {**shared, "model": model}
        return cls(study, **values)

    def __post_init__(self) -> None:
        _ = self.rules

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
            has_terms = isinstance(content.get("terms"), dict)
            return build(cls, upgraded(content, int(version), KIT_STEPS) if has_terms else content)
        except UserError as error:
            raise UserError(f"{path} cannot be used, so ask the operator for a new kit. The fault: {error}") from None
