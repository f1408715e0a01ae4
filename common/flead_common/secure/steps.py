"""The four steps of SecAgg+ as they travel. Flower's replies would carry counts in clear, and these do not."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, RecordDict
from flwr.common import Code, FitRes, NDArrays, Status, bytes_to_ndarray, ndarray_to_bytes, ndarrays_to_parameters
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.compat.common.recorddict_compat import fitres_to_recorddict
from numpy.typing import NDArray

from flead_common.errors import OutsideTerms
from flead_common.protocol.envelope import SourcedArray, source_of
from flead_common.protocol.messages import STEP, message_to
from flead_common.secure.fixed_point import BASE, MODULUS

RANGES = {
    Key.CLIPPING_RANGE: BASE / 2,
    Key.TARGET_RANGE: BASE,
    Key.MOD_RANGE: MODULUS,
    Key.MAX_WEIGHT: 1.0,
}
"""With these, Flower's quantisation leaves a digit as it is."""
_WIDTH = (MODULUS - 1).bit_length() // 8


class Part(StrEnum):
    """Each has a sum of its own, so that a sum of scores holds only annotators who have some."""

    SCORES = "scores"
    UPDATE = "update"


@dataclass(frozen=True)
class Step:
    work: str
    """That of the instruction whose answer is being summed."""
    part: Part
    configs: ConfigRecord
    """As Flower's workflow wrote them."""

    @property
    def stage(self) -> str:
        return str(self.configs[Key.STAGE])

    def message(self, node: int, group: str) -> Message:
        content = RecordDict({"sum": ConfigRecord({"work": self.work, "part": self.part.value}), STEP: self.configs})
        return message_to(node, group, MessageType.TRAIN, content)

    @classmethod
    def read(cls, message: Message) -> "Step | None":
        """None for a message of another kind."""
        if message.has_error() or STEP not in (records := message.content.config_records):
            return None
        try:
            step = cls(str(records["sum"]["work"]), Part(str(records["sum"]["part"])), records[STEP])
            if step.stage in Stage.all():
                return step
        except (KeyError, ValueError):
            pass
        raise OutsideTerms("the server's message is not a step of this version's secure sum.")


def as_fit_result(arrays: NDArrays) -> RecordDict:
    """The shape that Flower wants. Every annotator weighs 1, since the true weight is among the masked values."""
    return fitres_to_recorddict(FitRes(Status(Code.OK, ""), ndarrays_to_parameters(arrays), 1, {}), keep_input=False)


def masked_size(digits: int) -> int:
    """In bytes. Flower puts one value of its own before the digits."""
    return (1 + digits) * _WIDTH


def pack(result: ConfigRecord) -> RecordDict:
    """A reply's content. The masked values go into an array, which is sent in pieces, without their empty top bytes."""
    if Key.MASKED_PARAMETERS not in result:
        return RecordDict({STEP: result})
    arrays = result[Key.MASKED_PARAMETERS]
    assert isinstance(arrays, list)
    values = np.concatenate([bytes_to_ndarray(each) for each in arrays if isinstance(each, bytes)]).astype("<i8")
    masked = ArrayRecord()
    data = values.view(np.uint8).reshape(-1, 8)[:, :_WIDTH].tobytes()
    masked["values"] = SourcedArray("uint8", (len(data),), "flead.raw", data)
    return RecordDict({STEP: ConfigRecord(), "masked": masked})


def packed_size(content: RecordDict) -> int:
    return len(source_of(content.array_records["masked"]["values"]))


def _masked_values(content: RecordDict) -> NDArray[np.int64]:
    packed = np.frombuffer(content.array_records["masked"]["values"].data, np.uint8).reshape(-1, _WIDTH)
    return np.pad(packed, ((0, 0), (0, 8 - _WIDTH))).view("<i8").ravel()


def unpack(stage: str, contents: Sequence[RecordDict]) -> list[RecordDict]:
    """The replies to one stage, as Flower's workflow wants them.

    It would hold every masked vector in memory, only to add them. So the first carries their sum, and the rest zero.
    """
    if stage != Stage.COLLECT_MASKED_VECTORS:
        return [RecordDict({RECORD_KEY_CONFIGS: content.config_records[STEP]}) for content in contents]
    results = [as_fit_result([]) for _ in contents]
    for result in results:
        values = reduce(np.add, map(_masked_values, contents)) if result is results[0] else np.zeros(2, np.int64)
        arrays = [ndarray_to_bytes(values[:1]), ndarray_to_bytes(values[1:])]
        result[RECORD_KEY_CONFIGS] = ConfigRecord({Key.MASKED_PARAMETERS: arrays})
    return results
