"""A Flower `Message` as bytes that can be sent, stored and read a piece at a time.

An envelope is the header's length (4 bytes), the header, the arrays' data, and a CRC-32 of all that (4 bytes). The
header is Flower's protobuf of the message, with each array's data replaced by its length (8 bytes).
"""

import io
from collections.abc import Iterator
from itertools import accumulate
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

LARGEST_HEADER = 2**19
_CHECKSUM_SIZE = 4
_RESIDUE = 0x2144DF1C
"""The CRC-32 of any bytes that end with their own CRC-32."""


class _Pieces:
    def __init__(self, file: io.BytesIO | io.FileIO, size: int) -> None:
        self._file, self._size, self._checksum = file, size, 0

    def add(self, offset: int, piece: bytes | memoryview) -> bool:
        """Append a piece, and return whether the envelope is now complete."""
        if offset != self._file.tell() or not piece or offset + len(piece) > self._size:
            raise Malformed("a piece is out of place")
        self._checksum = crc32(piece, self._checksum)
        while piece:
            piece = piece[self._file.write(piece) :]
        return self._file.tell() == self._size

    @property
    def is_intact(self) -> bool:
        """Whether the complete envelope passes its CRC-32. That is computed as pieces arrive, to spare a read-back."""
        return self._checksum == _RESIDUE


class MemoryAssembly(_Pieces):
    """Reassembles an envelope of `size` bytes from its pieces, in memory."""

    def __init__(self, size: int) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer, size)

    def finish(self) -> bytes:
        return self._buffer.getvalue()


class Assembly(_Pieces):
    """Reassembles an envelope of `size` bytes from its pieces, in a temporary file in `folder`."""

    def __init__(self, folder: Path, size: int) -> None:
        self.path = partial_path(folder / "incoming")
        super().__init__(self.path.open("xb", buffering=0), size)

    def finish(self, *, durable: bool) -> Path:
        with self._file:
            if durable:
                sync_file(self._file)
        return self.path

    def discard(self) -> None:
        self._file.close()
        self.path.unlink(missing_ok=True)


class SourcedArray(Array):
    """An array whose data stays where it is, perhaps on disk, until it is asked for."""

    source: Source

    def __init__(self, dtype: str, shape: tuple[int, ...], stype: str, source: Source) -> None:
        self.dtype, self.shape, self.stype, self.source = dtype, shape, stype, source

    @property
    def data(self) -> bytes:  # type: ignore[override]
        return bytes(self.source[:])


def source_of(array: Array) -> Source:
    """An array's data, left on disk if that is where it is."""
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
        self.header, self.sources = proto.SerializeToString(deterministic=True), sources

    def load_if_small(self) -> None:
        """Read a small model from disk once, and not for each receiver."""
        if sum(map(len, self.sources)) <= SMALL:
            self.sources = [b"".join(source[:] for source in self.sources)]


class Envelope:
    """The bytes of `message`, to be sent. With `contents`, only the message's metadata is used."""

    def __init__(self, message: Message, contents: Contents | None = None) -> None:
        self.message, contents = message, contents or Contents(message)
        # Concatenated protobufs parse as one merged message.
        header = MessageProto(metadata=serde_utils.metadata_to_proto(message.metadata)).SerializeToString()
        header += contents.header
        parts = [len(header).to_bytes(4, "little") + header, *contents.sources]
        self._parts = [part if isinstance(part, Extent) else memoryview(part) for part in parts]
        self._starts = list(accumulate(map(len, parts), initial=0))
        self.size = self._starts[-1] + _CHECKSUM_SIZE

    def _read(self, start: int, stop: int) -> list[bytes | memoryview]:
        placed = zip(self._starts, self._parts, strict=False)
        return [part[max(0, start - at) : stop - at] for at, part in placed if start - len(part) < at < stop]

    def pieces(self) -> Iterator[tuple[int, bytes]]:
        """Each piece with its offset. Not a generator, which would keep a waiting transfer's last piece in memory."""
        checksum, step, end = 0, PIECE - _CHECKSUM_SIZE, self._starts[-1]

        def piece(offset: int) -> tuple[int, bytes]:
            nonlocal checksum
            slices = self._read(offset, offset + step)
            for each in slices:
                checksum = crc32(each, checksum)
            if offset + step >= end:
                slices.append(checksum.to_bytes(_CHECKSUM_SIZE, "little"))
            return offset, b"".join(slices)

        return map(piece, range(0, end, step))

    def chunks(self) -> Iterator[bytes]:
        """The pieces, without their offsets."""
        return (data for _, data in self.pieces())


def _is_intact(whole: Extent | memoryview) -> bool:
    checksum = 0
    for start in range(0, len(whole), PIECE):
        checksum = crc32(whole[start : start + PIECE], checksum)
    return checksum == _RESIDUE


def open_envelope(envelope: Path | bytes, *, check: bool = True) -> Message:
    """Parse an envelope into a message whose arrays are read lazily from the file or bytes.

    Pass `check=False` only if the checksum has just been verified.
    """
    whole = Extent(envelope, 0, envelope.stat().st_size) if isinstance(envelope, Path) else memoryview(envelope)
    end = len(whole) - _CHECKSUM_SIZE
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
