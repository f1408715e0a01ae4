"""Between FLEAD's messages and those that Flower's stock runtime carries."""

from flwr.app import Array, ArrayRecord, RecordDict

INTRODUCTION = "introduction"
"""The record in which a node says which annotator it is, and on what terms."""


def in_memory(content: RecordDict) -> RecordDict:
    """FLEAD leaves an array's data on disk until it is sent, and the stock runtime wants it at hand."""
    plain = RecordDict({**content.metric_records, **content.config_records})
    for key, record in content.array_records.items():
        plain[key] = ArrayRecord({name: Array(a.dtype, a.shape, a.stype, a.data) for name, a in record.items()})
    return plain
