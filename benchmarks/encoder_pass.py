"""One pass of the preset `one-visit` over a tweet: its CPU time, and how far each shortcut moves the text's vector.

The error is the vectors' distance from float32's, over their spread between tweets. int8 is oneDNN's product through
`torch._int_mm`, with a scale for each row of weights and for each token.

python -m benchmarks.encoder_pass
"""

import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from benchmarks.choosing import SETS
from benchmarks.public_sets import data_folder
from flead_common.learning.network import Base, Network
from flead_common.learning.speedups.precision import pack_in_float32
from flead_common.learning.speedups.relative_positions import skip_far_positions
from flead_common.study.model_pin import fetch_model, pin_model
from flead_common.study.presets import settings_from

TWEETS = 12


def _in_int8(dense: nn.Linear) -> Callable[[Tensor], Tensor]:
    scales = dense.weight.abs().amax(1) / 127
    weight = (dense.weight / scales[:, None]).round().to(torch.int8).T

    def forward(inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        sizes = rows.abs().amax(1, keepdim=True) / 127
        product = torch._int_mm((rows / sizes).round().to(torch.int8), weight)
        return torch.addcmul(dense.bias, product * scales, sizes).unflatten(0, inputs.shape[:-1])

    return forward


@torch.no_grad()
def main() -> None:
    torch.set_num_threads(1)
    data = SETS["english"]
    settings = settings_from({"labels": "a,b", "preset": "one-visit", "question": data.question, "encoder_layers": 12})
    folder = fetch_model(pin_model(settings.model, None, data_folder()))
    network = Network(Base(settings.task, folder, "", settings.labels), settings)
    model, task, exact = network.model, network.task, []
    tweets = [task.collate([task.encode(item.texts)]) for item in data.files()[0].items[:TWEETS]]

    def report(title: str) -> None:
        model.pooled(tweets[0])
        began, vectors = time.process_time(), torch.cat(list(map(model.pooled, tweets)))
        seconds, wanted = (time.process_time() - began) / TWEETS, exact[0] if exact else vectors
        exact.append(vectors)
        print(f"{title}: {seconds:.3f} s, error {(vectors - wanted).norm() / (wanted - wanted.mean(0)).norm():.3f}")

    report("All 12 layers, as transformers runs them")
    del model.base_model.encoder.layer[10:], exact[0]
    report("The 10 that are read")
    skip_far_positions(model)
    report("Without the far positions")
    maps = {name: part for name, part in model.base_model.encoder.named_modules() if isinstance(part, nn.Linear)}
    pack_in_float32(model, with_frozen=True)
    report("Weights laid out once")
    for title, part in (("int8 in the widening map alone", "intermediate"), ("int8 in every map", "")):
        for dense in (dense for name, dense in maps.items() if part in name):
            dense.forward = _in_int8(dense)
        report(title)


if __name__ == "__main__":
    main()
