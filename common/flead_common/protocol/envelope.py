"""A Flower `Message` as bytes that can be sent, stored and read a piece at a time.

An envelope is the header's length (4 bytes), the header, the arrays' data, and a CRC-32 of all that (4 bytes). The
header is Flower's protobuf of the message, with each array's data replaced by its length (8 bytes).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from flwr.app import Array, ArrayRecord, Message, RecordDict
from flwr.common import serde, serde_utils
from flwr.proto.message_pb2 import Message as MessageProto
from flwr.proto.recorddict_pb2 import RecordDict as RecordDictProto
from google.protobuf.message import DecodeError
from zlib_ng.zlib_ng import crc32

from flead_common.files import partial_path, sync_file
from flead_common.protocol.codes import PIECE, Malformed
from flead_common.weights import SMALL, Extent, Source

_RESIDUE = 0x2144DF1C
"""The CRC-32 of any bytes that end with their own CRC-32."""


class _Pieces(ABC):
    def __init__(self, size: int) -> None:
        self._size, self._filled, self._checksum = size, 0, 0

    @abstractmethod
    def _keep(self, piece: memoryview) -> None: ...

    def add(self, offset: int, piece: bytes | memoryview) -> bool:
        """Append a piece, and return whether the envelope is now complete."""
        if offset != self._filled or not piece or offset + len(piece) > self._size:
            raise Malformed("a piece is out of place")
        self._keep(memoryview(piece))
        self._checksum, self._filled = crc32(piece, self._checksum), offset + len(piece)
        return self._filled == self._size

    @property
    def is_intact(self) -> bool:
        """Whether the complete envelope passes its CRC-32. That is computed as pieces arrive, to spare a read-back."""
        return self._checksum == _RESIDUE


class MemoryAssembly(_Pieces):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._pieces: list[memoryview] = []

    def _keep(self, piece: memoryview) -> None:
        self._pieces.append(piece)

    def finish(self) -> bytes:
        return b"".join(self._pieces)


class Assembly(_Pieces):
    """Reassembles an envelope from its pieces in a temporary file. `MemoryAssembly` does the same in memory."""

    def __init__(self, folder: Path, size: int) -> None:
        super().__init__(size)
        self.path = partial_path(folder / "incoming")
        self._file = self.path.open("xb", buffering=0)

    def _keep(self, piece: memoryview) -> None:
        while piece:
            piece = piece[self._file.write(piece) :]

    def finish(self, *, durable: bool) -> Path:
        with self._file:
            if durable:
                sync_file(self._file)
        return self.path

    def discard(self) -> None:
        self._file.close()
        self.path.unlink(missing_ok=True)


LARGEST_HEADER = 2**19


class SourcedArray(Array):
    """An array whose data stays where it is, perhaps on disk, until it is asked for."""

    source: Source

    def __init__(self, dtype: str, shape: tuple[int, ...], stype: str, source: Source) -> None:
        self.dtype, self.shape, self.stype, self.source = dtype, shape, stype, source

    @property
    def data(self) -> bytes:  # type: ignore[override]
        return bytes(self.source[:])


def source_of(array: Array) -> Source:
    return array.source if isinstance(array, SourcedArray) else array.data


class Contents:
    """The serialised part of an envelope that names no sender or receiver, so that many envelopes can share it."""

    def __init__(self, message: Message) -> None:
        proto, sources = MessageProto(), []
        if message.has_error():
            proto.error.CopyFrom(serde_utils.error_to_proto(message.error))
        else:
            small = RecordDict({**message.content.metric_records, **message.content.config_records})
            proto.content.CopyFrom(serde.recorddict_to_proto(small))
            for key, record in message.content.array_records.items():
                item = proto.content.items.add(key=key)
                item.array_record.SetInParent()
                for name, array in record.items():
                    sources.append(source_of(array))
                    stub = item.array_record.items.add(key=name).value
                    stub.dtype, stub.stype, stub.data = array.dtype, array.stype, len(sources[-1]).to_bytes(8, "little")
                    stub.shape.extend(array.shape)
        self.header, self.runs = proto.SerializeToString(deterministic=True), _runs(sources)

    def load_if_small(self) -> None:
        if sum(map(len, self.runs)) <= SMALL:
            self.runs = [run[:] for run in self.runs]


def _runs(sources: list[Source]) -> list[Source]:
    """Merge arrays that are adjacent in a file into one extent, so that they are read together."""
    runs: list[Source] = []
    for source in sources:
        last = runs[-1] if runs else None
        if isinstance(last, Extent) and isinstance(source, Extent) and last.is_followed_by(source):
            runs[-1] = Extent(last.path, last.offset, last.size + source.size)
        else:
            runs.append(source)
    return runs


class Envelope:
    def __init__(self, message: Message, contents: Contents | None = None) -> None:
        self.message, contents = message, contents or Contents(message)
        # Concatenated protobufs parse as one merged message.
        header = MessageProto(metadata=serde_utils.metadata_to_proto(message.metadata)).SerializeToString()
        header += contents.header
        self._parts = [len(header).to_bytes(4, "little") + header, *contents.runs]
        self.size = sum(map(len, self._parts)) + 4

    def pieces(self) -> Iterator[tuple[int, bytes | memoryview]]:
        """Each piece with its offset. All but the last are full."""
        offset, room, pending = 0, PIECE, []
        for chunk in self.chunks():
            pending.append(chunk)
            if not (room := room - len(chunk)):
                del chunk
                yield offset, _drained(pending)
                offset, room = offset + PIECE, PIECE
        if pending:
            yield offset, _drained(pending)

    def chunks(self) -> Iterator[bytes | memoryview]:
        """The envelope's bytes, without copying data that is in memory. No chunk crosses a piece boundary."""
        checksum = offset = 0

        def summed(chunk: bytes | memoryview) -> bytes | memoryview:
            nonlocal checksum
            checksum = crc32(chunk, checksum)
            return chunk

        for part in self._parts:
            yield from map(summed, _cut(part, offset))
            offset += len(part)
        yield from _cut(checksum.to_bytes(4, "little"), offset)


def _drained(chunks: list[bytes | memoryview]) -> bytes | memoryview:
    """Join the chunks and empty the list, so that a transfer that waits for a slot keeps no data in memory."""
    joined = chunks[0] if len(chunks) == 1 else b"".join(chunks)
    chunks.clear()
    return joined


def _cut(part: Source, offset: int) -> Iterator[bytes | memoryview]:
    view = part if isinstance(part, Extent) else memoryview(part)
    for start in range(-(offset % PIECE), len(part), PIECE):
        yield view[max(0, start) : start + PIECE]


def _is_intact(whole: Extent | memoryview) -> bool:
    checksum, end = 0, len(whole) - 4
    for start in range(0, end, PIECE):
        checksum = crc32(whole[start : min(start + PIECE, end)], checksum)
    return whole[end:] == checksum.to_bytes(4, "little")


def open_envelope(envelope: Path | bytes, *, check: bool = True) -> Message:
    """Parse an envelope into a message whose arrays are read lazily from the file or bytes.

    Pass `check=False` only if the checksum has just been verified.
    """
    whole = Extent(envelope, 0, envelope.stat().st_size) if isinstance(envelope, Path) else memoryview(envelope)
    end = len(whole) - 4
    header_size = int.from_bytes(whole[:4], "little")
    if header_size > min(LARGEST_HEADER, end - 4) or (check and not _is_intact(whole)):
        raise Malformed("the envelope is cut short or damaged")
    try:
        proto = MessageProto.FromString(bytes(whole[4 : 4 + header_size]))
        arrays, offset = _take_arrays(proto.content, whole, 4 + header_size)
        message = serde.message_from_proto(proto)
        for key, record in arrays.items():
            message.content[key] = record
    except (DecodeError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise Malformed("the header is not a message") from error
    if offset != end:
        raise Malformed("the arrays do not fill the envelope")
    return message


def _take_arrays(
    content: RecordDictProto, whole: Extent | memoryview, offset: int
) -> tuple[dict[str, ArrayRecord], int]:
    """Move the arrays out of `content` into lazy records. Returns those, and the offset at which their data ends.

    Flower would take longer to deserialise the array stubs than all the rest of the message.
    """
    records: dict[str, ArrayRecord] = {}
    for item in content.items:
        if item.HasField("array_record"):
            record = records[item.key] = ArrayRecord()
            for entry in item.array_record.items:
                stub = entry.value
                size = int.from_bytes(stub.data[:8], "little")
                source = whole.within(offset, size) if isinstance(whole, Extent) else whole[offset : offset + size]
                record[entry.key] = SourcedArray(stub.dtype, tuple(stub.shape), stub.stype, source)
                offset += size
            item.array_record.ClearField("items")
    return records, offset


def moved(message: Message, path: Path) -> Message:
    """Tell the arrays of an opened envelope that their file has been renamed."""
    for record in message.content.array_records.values() if message.has_content() else ():
        for array in record.values():
            if isinstance(array, SourcedArray) and isinstance(array.source, Extent):
                array.source = Extent(path, array.source.offset, array.source.size)
    return message
