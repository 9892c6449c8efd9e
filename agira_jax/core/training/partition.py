"""Trainable and frozen weights as two trees, so that the frozen have no gradient and no state."""

import math
from collections.abc import Callable

import jax

from agira_jax.core.training.task import Tree
from agira_jax.core.trees import named_leaves, nest


def split(params: Tree, trainable: Callable[[str], bool]) -> tuple[Tree, Tree]:
    """Returns the weights whose path, such as "block/dense/kernel", passes, and the others."""
    leaves = named_leaves(params)
    chosen = {path: leaf for path, leaf in leaves.items() if trainable(path)}
    return nest(chosen), nest({path: leaf for path, leaf in leaves.items() if path not in chosen})


def merge(*trees: Tree) -> Tree:
    """Undoes `split`. Where trees share a path, the last one's weight is kept."""
    return nest({path: leaf for tree in trees for path, leaf in named_leaves(tree).items()})


def count(tree: Tree) -> int:
    """Returns the number of parameters."""
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(tree))
