"""FLEAD's encoder pass beside the usual tools, on any export: CPU seconds on one thread, without loading.

The short texts are SentiMP English's last tweets, and each long one is seven of them. A time is the least of two runs.
A move is the largest change in a probability from the stock model's in float32. The stock tool is
`sentence-transformers` for one visit's export and `transformers.pipeline` for that of rounds, since neither opens the
other's. It gets the texts sorted by length. In float32 FLEAD runs as `predict` does, and in bfloat16 as the server
reads. ONNX Runtime and OpenVINO are timed if they and `onnx` are installed. They get a plain ONNX export, and one
text at a time.

python -m benchmarks.encoder_pass EXPORT...
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from benchmarks.choosing import SETS
from benchmarks.public_sets import RUNS
from flead_common.learning.predictor import Predictor
from flead_common.learning.tasks.task import open_task
from flead_common.study.exported import is_linear, read_config

SHORT, LONG, JOINED, REPEATS, BATCHES = 40, 3, 7, 2, (1, 8, 32)
Run = Callable[[list[str]], object]
"""Gives a row of probabilities for each text."""


def stock(folder: Path, dtype: torch.dtype) -> Iterator[tuple[str, Run]]:
    if is_linear(read_config(folder)):
        from sentence_transformers import SentenceTransformer

        name, model = "sentence-transformers", SentenceTransformer(str(folder), device="cpu").to(dtype)

        def run(texts: list[str], batch: int) -> object:
            return model.encode(texts, batch_size=batch, convert_to_tensor=True).float().softmax(-1)
    else:
        name, model = "pipeline", transformers.pipeline("text-classification", folder, dtype=dtype, device="cpu")

        def run(texts: list[str], batch: int) -> object:
            rows, places = model(texts, batch_size=batch, truncation=True, top_k=None), model.model.config.label2id
            return [[each["score"] for each in sorted(row, key=lambda each: places[each["label"]])] for row in rows]

    yield from ((f"{name}, batches of {batch}", partial(run, batch=batch)) for batch in BATCHES)


def own(folder: Path, dtype: torch.dtype) -> Iterator[tuple[str, Run]]:
    predictor = Predictor(folder, torch.device("cpu"))
    predictor._frozen.release(dtype)
    yield "FLEAD", lambda texts: predictor.probabilities([(text,) for text in texts], lambda *_: None)


class _Probabilities(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> Tensor:
        return self.model(input_ids=ids, attention_mask=torch.ones_like(ids)).logits.softmax(-1)


def runtimes(folder: Path, dtype: torch.dtype) -> Iterator[tuple[str, Run]]:
    if not all(map(find_spec, ("onnx", "onnxruntime", "openvino"))):
        return
    import onnxruntime
    import openvino

    task, path = open_task("text_classification", folder), RUNS / f"{folder.name}.onnx"
    if not path.exists():
        sample, axes = task.collate(task.probe()[1:])["input_ids"], {"ids": {1: "tokens"}}
        whole = _Probabilities(task.model).eval()
        torch.onnx.export(whole, (sample,), path, dynamo=False, input_names=["ids"], dynamic_axes=axes)

    def singly(run: Callable) -> Run:
        return lambda texts: [run({"ids": np.array([task.encode((text,))["input_ids"]])})[0][0] for text in texts]

    if dtype == torch.float32:
        onnxruntime.disable_telemetry_events()
        (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
        yield "ONNX Runtime", singly(partial(onnxruntime.InferenceSession(path, options).run, None))
    else:
        hints = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "bf16", "ENABLE_CPU_PINNING": False}
        yield "OpenVINO", singly(openvino.Core().compile_model(path, "CPU", hints))


def compare(folder: Path, kinds: dict[str, list[str]]) -> None:
    exact: dict[str, np.ndarray] = {}
    for dtype in (torch.float32, torch.bfloat16):
        runs = dict(run for tool in (stock, own, runtimes) for run in tool(folder, dtype))
        for run in runs.values():
            run(["A first text, which is not timed."])
        for kind, texts in kinds.items():
            seconds, moves = {name: [] for name in runs}, {}
            # The tools take turns, so that other load on the machine falls on all alike.
            for name, run in [*runs.items()] * REPEATS:
                began, found = time.process_time(), np.asarray(run(texts), float)
                seconds[name].append(time.process_time() - began)
                moves[name] = abs(found - exact.setdefault(kind, found)).max()
            for name, each in seconds.items():
                times = f"{min(each):.2f} s, {min(each) / min(seconds['FLEAD']):.2f} times FLEAD's"
                print(f"{folder.name}, {dtype}, {kind}, {name}: {times}; move {moves[name]:.6f}", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    RUNS.mkdir(parents=True, exist_ok=True)
    tweets = [item.texts[0] for item in SETS["english"].files()[0].items[-SHORT:]]
    joined = [" ".join(tweets[JOINED * number : JOINED * (number + 1)]) for number in range(LONG)]
    for export in sys.argv[1:]:
        compare(Path(export), {"short": sorted(tweets, key=len), "long": sorted(joined, key=len)})
