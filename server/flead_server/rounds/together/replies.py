"""Whether a reply is the step that was asked for. Flower's workflow would crash on one that is not, or pass it on."""

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from flwr.app import RecordDict
from flwr.common.secure_aggregation.secaggplus_constants import Key, Stage

from flead_common.protocol.messages import STEP
from flead_common.secure.steps import Step, masked_size, packed_size

_LONGEST = 2048
"""Of a key, a share or a ciphertext, in bytes. Longer ones could push another annotator's message over its limit."""


def _is_key(value: object) -> bool:
    key = load_pem_public_key(value) if isinstance(value, bytes) and len(value) <= _LONGEST else None
    return isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP384R1)


def _one_for_each(nodes: object, values: object, expected: set[int]) -> bool:
    return (
        isinstance(nodes, list)
        and isinstance(values, list)
        and len(nodes) == len(values) == len(expected)
        and {node for node in nodes if isinstance(node, int)} == expected
        and all(isinstance(value, bytes) and len(value) <= _LONGEST for value in values)
    )


def is_well_formed(content: RecordDict, asked: Step, node: int, digits: int) -> bool:
    try:
        given, configs = content.config_records[STEP], asked.configs
        if asked.stage == Stage.SETUP:
            first, second = given[Key.PUBLIC_KEY_1], given[Key.PUBLIC_KEY_2]
            return _is_key(first) and _is_key(second) and first != second
        if asked.stage == Stage.SHARE_KEYS:
            others = {int(key) for key in configs if key != Key.STAGE} - {node}
            return _one_for_each(given[Key.DESTINATION_LIST], given[Key.CIPHERTEXT_LIST], others)
        if asked.stage == Stage.COLLECT_MASKED_VECTORS:
            return packed_size(content) == masked_size(digits)
        lists = (configs[Key.ACTIVE_NODE_ID_LIST], configs[Key.DEAD_NODE_ID_LIST])
        owners = {int(each) for listed in lists if isinstance(listed, list) for each in listed}
        return _one_for_each(given[Key.NODE_ID_LIST], given[Key.SHARE_LIST], owners)
    except (KeyError, ValueError, UnsupportedAlgorithm):
        return False
