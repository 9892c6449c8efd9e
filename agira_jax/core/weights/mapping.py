"""Strict transfer of a checkpoint's tensors into parameter trees."""

import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from agira_jax.core.errors import UserError

Tree = dict[str, Any]


class Tensors:
    """A checkpoint whose every tensor must be taken, with the right shape, or ignored by name.

    It answers to PyTorch's names and layouts whether the file is PyTorch's or Flax's.
    """

    def __init__(self, tensors: Mapping[str, np.ndarray], source: str) -> None:
        self.source = source
        self._left = dict(_as_pytorch(name, value) for name, value in tensors.items())

    def __contains__(self, name: str) -> bool:
        return name in self._left

    def count(self, pattern: str) -> int:
        """The number of layers, where the group in `pattern` matches a layer's index."""
        found = (re.match(pattern, name) for name in self._left)
        return 1 + max((int(match[1]) for match in found if match), default=-1)

    def shape(self, name: str, dimensions: int) -> tuple[int, ...]:
        """The shape of a tensor that has not been taken yet."""
        if name not in self._left:
            raise UserError(
                f"{self.source} has no tensor {name!r}. Check that it is the right kind of model."
            )
        shape = self._left[name].shape
        if len(shape) != dimensions:
            raise UserError(
                f"tensor {name!r} in {self.source} has shape {shape}; expected {dimensions} axes."
            )
        return shape

    def take(self, name: str, *shape: int) -> np.ndarray:
        """Removes and returns a tensor, as float32."""
        found = self.shape(name, len(shape))
        if found != shape:
            raise UserError(f"tensor {name!r} in {self.source} has shape {found}, not {shape}.")
        return np.asarray(self._left.pop(name), np.float32)

    def dense(self, name: str, inputs: int, outputs: int) -> Tree:
        """A linear layer's parameters."""
        kernel = np.ascontiguousarray(self.take(f"{name}.weight", outputs, inputs).T)
        return {"kernel": kernel, "bias": self.take(f"{name}.bias", outputs)}

    def norm(self, name: str, width: int) -> Tree:
        """A LayerNorm's parameters."""
        return {
            "scale": self.take(f"{name}.weight", width),
            "bias": self.take(f"{name}.bias", width),
        }

    def ignore(self, *patterns: str) -> None:
        """Drops the tensors whose whole name matches one of the regular expressions."""
        ignored = re.compile("|".join(f"(?:{pattern})" for pattern in patterns))
        self._left = {name: v for name, v in self._left.items() if not ignored.fullmatch(name)}

    def finish(self) -> None:
        """Refuses a checkpoint that holds more than the model has a place for."""
        if self._left:
            names = sorted(self._left)
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            raise UserError(
                f"{self.source} has tensors that the model has no place for: "
                f"{', '.join(names[:5])}{more}. Check that it is the right kind of model."
            )


def overlay(tree: Mapping[str, Any], loaded: Mapping[str, Any], source: str, at: str = "") -> Tree:
    """Returns `tree` with the leaves that `loaded` has. Each must have a place of its shape."""
    result = dict(tree)
    for key, value in loaded.items():
        path = f"{at}/{key}" if at else key
        if key not in tree:
            raise UserError(f"{source} has weights for {path}, which this model lacks.")
        if isinstance(value, Mapping):
            result[key] = overlay(tree[key], value, source, path)
        elif value.shape != tree[key].shape:
            raise UserError(f"{path} in {source} has shape {value.shape}, not {tree[key].shape}.")
        else:
            result[key] = value
    return result


def initialise_missing(initialise: Any, loaded: Mapping[str, Any], source: str) -> Tree:
    """Returns `initialise()` under `loaded`, drawing only the leaves that `loaded` lacks."""
    planned = overlay(jax.eval_shape(initialise), loaded, source)
    leaves, structure = jax.tree.flatten(planned)
    missing = [i for i, leaf in enumerate(leaves) if isinstance(leaf, jax.ShapeDtypeStruct)]

    def draw() -> list[jax.Array]:
        fresh = jax.tree.leaves(initialise())
        return [fresh[i] for i in missing]

    # It runs once, so for a small model optimising it would cost a CPU more than it saves.
    hurried = jax.default_backend() == "cpu" and sum(leaves[i].size for i in missing) < 10**7
    options = {"xla_backend_optimization_level": 0} if hurried else {}
    for i, value in zip(missing, jax.jit(draw, compiler_options=options)(), strict=True):
        leaves[i] = np.asarray(value)
    return jax.tree.unflatten(structure, leaves)


def _as_pytorch(name: str, value: np.ndarray) -> tuple[str, np.ndarray]:
    stem, _, last = name.rpartition(".")
    if last == "kernel" and value.ndim in (2, 4):
        return f"{stem}.weight", value.T if value.ndim == 2 else value.transpose(3, 2, 0, 1)
    if last in ("scale", "gamma", "embedding"):
        return f"{stem}.weight", value
    return (f"{stem}.bias" if last == "beta" else name), value
