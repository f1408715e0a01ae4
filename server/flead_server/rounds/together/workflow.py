"""One secure sum, by the four stages of Flower's `SecAggPlusWorkflow`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, cast

from flwr.app import ArrayRecord, ConfigRecord, Context, RecordDict
from flwr.common import FitIns, FitRes, Parameters, Scalar, parameters_to_ndarrays
from flwr.common.secure_aggregation.secaggplus_constants import Key
from flwr.server import LegacyContext
from flwr.server.client_proxy import ClientProxy
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD
from flwr.server.workflow.constant import Key as WorkflowKey
from flwr.server.workflow.secure_aggregation.secaggplus_workflow import WorkflowState
from flwr.serverapp import Grid
from flwr.supercore.task_identity import TaskIdentity

from flead_common.secure.fixed_point import BASE, MODULUS, Reals, from_digits
from flead_common.secure.masks import adapt_flower
from flead_common.secure.steps import RANGES

_EVERYONE = 1.0
"""Each member shares with every other, so that any `threshold` of them can finish."""


class Unfinished(Exception):
    """The sum could not be unmasked. The message says why, for the operator."""


@dataclass(frozen=True)
class Total:
    nodes: frozenset[int]
    """Those whose values it holds."""
    values: Reals


class _Members(FedAvg):
    """The workflow asks a strategy who takes part, and hands it the result."""

    def __init__(self, grid: Grid, nodes: Collection[int]) -> None:
        super().__init__()
        self._proxies: list[ClientProxy] = [GridClientProxy(node, grid, 0) for node in nodes]
        self.mean = Parameters([], "")

    def configure_fit(
        self, server_round: int, parameters: Parameters, *_: Any, **__: Any
    ) -> list[tuple[ClientProxy, FitIns]]:
        return [(proxy, FitIns(parameters, {})) for proxy in self._proxies]

    def aggregate_fit(
        self, server_round: int, results: list[tuple[ClientProxy, FitRes]], *_: Any, **__: Any
    ) -> tuple[None, dict[str, Scalar]]:
        self.mean = results[0][1].parameters
        return None, {}


def secure_sum(grid: Grid, nodes: Collection[int], threshold: int, before_masking: Callable[[], None]) -> Total:
    """Raises `Unfinished` if fewer than `threshold` of the nodes stay to the end."""
    adapt_flower()
    TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = 0, 1, 0
    members, state = _Members(grid, nodes), WorkflowState(active_node_ids=set(nodes))
    records = {MAIN_CONFIGS_RECORD: ConfigRecord({WorkflowKey.CURRENT_ROUND: 0}), MAIN_PARAMS_RECORD: ArrayRecord()}
    context = LegacyContext(Context(0, 1, {}, RecordDict(cast(Any, records)), {}), strategy=members)
    workflow = SecAggPlusWorkflow(
        _EVERYONE,
        threshold,
        max_weight=RANGES[Key.MAX_WEIGHT],
        clipping_range=RANGES[Key.CLIPPING_RANGE],
        quantization_range=BASE,
        modulus_range=MODULUS,
    )

    def require(has_enough: bool) -> None:
        if not has_enough:
            raise Unfinished(f"only {len(state.active_node_ids)} annotators stayed, and its sum needs {threshold}")

    require(len(nodes) >= threshold and workflow.setup_stage(grid, context, state))
    require(workflow.share_keys_stage(grid, context, state))
    # Nobody holds a share of those who left before now. Flower would still ask for one, and every client would fail.
    state.sampled_node_ids = set(state.active_node_ids)
    state.nid_to_neighbours = {node: set(state.active_node_ids) for node in state.active_node_ids}
    before_masking()
    require(workflow.collect_masked_vectors_stage(grid, context, state))
    summed = frozenset(state.active_node_ids)
    try:
        require(workflow.unmask_stage(grid, context, state))
    except (ValueError, TypeError, IndexError):
        raise Unfinished("an annotator's shares of the keys were not the right ones") from None
    return Total(summed, from_digits(parameters_to_ndarrays(members.mean)[0] * len(summed)))
