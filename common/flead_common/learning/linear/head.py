"""The linear head, and how its fixed projection is chosen. `one_visit.solver` fits its other layers."""

from importlib.resources import files

import torch
from torch import Tensor, nn

from flead_common.items.annotations import Texts


class Projection(nn.Linear):
    """A fixed layer. It is sent with the trained weights, so that all use the same one, but has no gradient."""

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.linear(input, self.weight.detach(), self.bias.detach())


class LinearHead(nn.Module):
    """Projects vectors of `size` numbers to `dimensions`, and gives logits that a tanh keeps bounded."""

    def __init__(self, size: int, dimensions: int, classes: int) -> None:
        super().__init__()
        self.projection = Projection(size, min(dimensions, size))
        self.evidence = nn.Linear(self.projection.out_features, classes)
        self.output = nn.Linear(classes, classes)

    def forward(self, vectors: Tensor) -> Tensor:
        logits: Tensor = self.output(self.evidence(self.projection(vectors)).tanh())
        return logits

    @torch.no_grad()
    def set_projection(self, directions: Tensor, centre: Tensor) -> None:
        """Project on the rows of `directions`, about `centre`, and give every label the same probability."""
        for weight in self.parameters():
            weight.zero_()
        self.projection.weight[: len(directions)] = directions
        self.projection.bias.sub_(self.projection.weight @ centre.to(self.projection.bias))

    @torch.no_grad()
    def set_principal_components(self, vectors: Tensor) -> None:
        """Project on the principal components of `vectors`, scaled together so that the first has a variance of 1."""
        vectors = vectors.cpu().double()
        _, sizes, directions = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
        directions = directions[: self.projection.out_features]
        # A component's sign is arbitrary, and would differ between machines.
        signs = directions.gather(1, directions.abs().argmax(1, keepdim=True)).sign()
        self.set_projection(directions * signs * len(vectors) ** 0.5 / sizes[0].clamp(min=1e-9), vectors.mean(0))

    @torch.no_grad()
    def as_two_layers(self) -> dict[str, dict[str, Tensor]]:
        """The weights of `hidden` and `output`, with a tanh between them, that give the same logits."""
        evidence, projection = self.evidence, self.projection
        hidden = {"weight": evidence.weight @ projection.weight, "bias": evidence(projection.bias)}
        return {"hidden": hidden, "output": dict(self.output.state_dict())}


def reference_items(*, with_pairs: bool) -> list[Texts]:
    """Everyday texts of many kinds, some of them offensive. A language model wrote them, and they have no labels."""
    names = ["reference_texts.txt", *["reference_pairs.txt"] * with_pairs]
    lines = (line for name in names for line in (files(__package__) / name).read_text("utf-8").splitlines())
    return [tuple(line.split("\t")) for line in lines]
