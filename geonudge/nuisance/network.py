"""Small networks, several at once: the members of an ensemble share each matrix product."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.functional import silu

from geonudge.errors import InputError

# Hidden values in one product. A block of this size stays in the processor's cache.
BLOCK = 1 << 17


def tensor(values: np.ndarray, device: torch.device | str = "cpu") -> torch.Tensor:
    """`values` as float32 on `device`."""
    return torch.as_tensor(np.require(values, np.float32, "W"), device=device)


def choose_device(name: str) -> str:
    """The torch device for "auto", "cpu" or "cuda"."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"device is {name!r}. Use 'auto', 'cpu' or 'cuda'.")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("device is 'cuda', but torch finds no GPU. Use 'auto' or 'cpu'.")
    return name if name != "auto" else "cuda" if torch.cuda.is_available() else "cpu"


@dataclass(frozen=True)
class Network:
    """An ensemble of SiLU networks that standardise their own inputs.

    Each layer has shape (members, inputs + 1, outputs); its last row is the bias.
    """

    centre: torch.Tensor
    scale: torch.Tensor
    layers: Sequence[torch.Tensor]

    @classmethod
    def new(cls, inputs: torch.Tensor, widths: Sequence[int], members: int, seed: int) -> "Network":
        """Fresh networks for rows like `inputs` (n, p). They start by predicting zero."""
        generator = torch.Generator().manual_seed(seed)
        sizes = [inputs.shape[1], *widths]
        layers = [
            torch.randn((members, before + 1, after), generator=generator) / (before + 1) ** 0.5
            for before, after in zip(sizes, widths, strict=False)
        ]
        layers[-1].zero_()
        some = inputs[:: max(1, len(inputs) // 50_000)].to(torch.float64, copy=True)
        centre = some.mean(0)
        some -= centre
        spread = torch.linalg.vector_norm(some, dim=0) / len(some) ** 0.5
        # Rare indicators are scaled by their range, or their few rows would swamp the rest.
        scale = torch.maximum(spread, some.abs_().amax(0) / 10)
        scale = torch.where(scale > 1e-6 * centre.abs(), scale, 1 + centre.abs())
        return cls(centre.float(), scale.float(), [layer.to(inputs.device) for layer in layers])

    @property
    def members(self) -> int:
        return len(self.layers[0])

    @property
    def device(self) -> torch.device:
        return self.centre.device

    def member(self, index: int) -> "Network":
        return replace(self, layers=[layer[index : index + 1] for layer in self.layers])

    def standardise(self, inputs: torch.Tensor) -> torch.Tensor:
        """In place, since `inputs` can be the largest array of a run."""
        return inputs.sub_(self.centre).div_(self.scale)

    def hidden(self, standardised: torch.Tensor) -> torch.Tensor:
        """The last hidden layer (members, n, width), from (n, p) or (members, n, p)."""
        values = standardised.expand(self.members, -1, -1)
        for layer in self.layers[:-1]:
            values = silu(_affine(values, layer))
        return values

    def at(self, standardised: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """Outputs (members, n, outputs) for each member's own `rows` (members, n) of the inputs."""
        picked = standardised.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        return self.head(self.hidden(picked))

    def head(self, hidden: torch.Tensor) -> torch.Tensor:
        return _affine(hidden, self.layers[-1])

    def predict(self, *parts: np.ndarray) -> np.ndarray:
        """Outputs (members, n, outputs) for raw inputs, given as groups of columns (n, ·)."""
        outputs = [_affine_across(block, self.layers[-1]) for block in self._blocks(parts)]
        return torch.cat(outputs, 2).mT.cpu().numpy()

    def describe(self, *parts: np.ndarray) -> np.ndarray:
        """The last hidden layers of all members, side by side (n, members × width)."""
        return torch.cat([block.flatten(0, 1) for block in self._blocks(parts)], 1).T.cpu().numpy()

    def _blocks(self, parts: Sequence[np.ndarray]) -> Iterator[torch.Tensor]:
        """The last hidden layers (members, width, ·). Narrow products are quickest this way round.

        With the scaling folded into the first layer, the widest part is read once, uncopied.
        """
        first = self.layers[0].transpose(0, 1).flatten(1)
        weights = first[:-1] / self.scale[:, None]
        by_part = list(weights.split([part.shape[1] for part in parts]))
        widest, others = max(range(len(parts)), key=lambda at: len(by_part[at])), list(parts)
        main, main_weights = others.pop(widest), by_part.pop(widest).T.contiguous()
        rest = tensor(
            np.vstack([*(part.T for part in others), np.ones(len(main), "f4")]), self.device
        )
        rest_weights = torch.vstack([*by_part, first[-1] - self.centre @ weights]).T.contiguous()
        step = max(BLOCK // len(main_weights) // 64 * 64, 4096)
        for start in range(0, max(len(main), 1), step):
            values = main_weights @ tensor(main[start : start + step], self.device).T
            values.addmm_(rest_weights, rest[:, start : start + step])
            values = silu(values, inplace=True).unflatten(0, (self.members, -1))
            for layer in self.layers[1:-1]:
                values = silu(_affine_across(values, layer), inplace=True)
            yield values


def columns(parts: Sequence[np.ndarray], device: torch.device | str) -> torch.Tensor:
    """Groups of columns (n, ·), side by side on `device`."""
    return torch.cat([tensor(part, device) for part in parts], 1)


def _affine(values: torch.Tensor, layer: torch.Tensor) -> torch.Tensor:
    return torch.baddbmm(layer[:, -1:], values, layer[:, :-1])


def _affine_across(values: torch.Tensor, layer: torch.Tensor) -> torch.Tensor:
    return torch.baddbmm(layer[:, -1:].mT, layer[:, :-1].mT, values)
