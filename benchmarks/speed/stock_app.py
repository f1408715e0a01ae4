"""An empty round as Flower's own quickstart would write it. It is copied into an app's bundle, and knows no FLEAD."""

import time

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

server = ServerApp()
client = ClientApp()


@client.train()
def train(message: Message, _: Context) -> Message:
    arrays = ArrayRecord(message.content["arrays"].to_numpy_ndarrays())
    return Message(RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 1})}), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    clients, size, tensors, rounds = (int(context.run_config[key]) for key in ("clients", "size", "tensors", "rounds"))
    random = np.random.default_rng(0)
    arrays = ArrayRecord([random.standard_normal(size // 4 // tensors, np.float32) for _ in range(tensors)])
    FedAvg(fraction_evaluate=0.0, min_train_nodes=clients, min_available_nodes=clients).start(
        grid, arrays, rounds, evaluate_fn=lambda number, _: print(f"Round {number} is done at {time.monotonic():.3f}")
    )
