"""Reports of unequal length as rows with little padding.

A row holds one report, or two: a batch's longest with its shortest, and so on inwards. The tokens
that predict nothing (each prompt but its last token) come first, so that the vocabulary logits
are computed on a plain slice of the row. With p for a prompt's last token, P for the others:

    tokens     P P P  P P P  p a a a  p b  0 0
    owners     0 0 0  1 1 1  0 0 0 0  1 1  - -
    targets                  a a a $  b $  - -
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from agira_jax.core.dataset.buckets import least_padding

NO_TARGET = -1
_STEP = 4  # cuDNN and XLA both prefer round lengths


class PackedReports(NamedTuple):
    """Rows as they are drawn above."""

    tokens: Int[Any, "R L"]
    positions: Int[Any, "R L"]
    owners: Int[Any, "R L"]
    targets: Int[Any, "R K"]


def pair_up(lengths: Int[np.ndarray, " B"], packed: int) -> Int[np.ndarray, "R packed"]:
    """The members of each row, as indices into `lengths`."""
    if packed == 1:
        return np.arange(len(lengths))[:, None]
    order = np.argsort(lengths, kind="stable")
    return np.stack([order[::-1], order], 1)[: len(order) // 2]


def room_needed(lengths: Int[np.ndarray, " B"], packed: int) -> int:
    """The most targets in a row of this batch."""
    return -(-int(lengths[pair_up(lengths, packed)].sum(1).max()) // _STEP) * _STEP


def choose_rooms(
    lengths: Int[np.ndarray, " N"], batch_size: int, packed: int, count: int
) -> tuple[int, ...]:
    """At most `count` row sizes. The last holds any batch."""
    generator = np.random.default_rng(0)
    needs = [room_needed(generator.choice(lengths, batch_size), packed) for _ in range(200)]
    largest = room_needed(np.resize(np.sort(lengths)[-batch_size:], batch_size), packed)
    rooms = np.sort([*np.minimum(needs, largest), largest])
    return tuple(np.unique(rooms[least_padding(rooms, count)]).tolist())


def pack(
    prompts: Int[np.ndarray, "B P"], targets: Sequence[np.ndarray], packed: int, room: int
) -> PackedReports:
    """Lays out each `packed` consecutive reports as a row with space for `room` targets."""
    each = prompts.shape[1] - 1
    rows, silent = len(prompts) // packed, packed * each
    tokens, positions = np.zeros((2, rows, silent + room), np.int32)
    owners = np.full((rows, silent + room), -1, np.int32)
    wanted = np.full((rows, room), NO_TARGET, np.int32)
    used = np.zeros(rows, int)
    for number, (prompt, target) in enumerate(zip(prompts, targets, strict=True)):
        row, owner = divmod(number, packed)
        span = used[row] + np.arange(len(target))
        places = np.concatenate([owner * each + np.arange(each), silent + span])
        tokens[row, places] = np.concatenate([prompt, target])[: len(places)]
        positions[row, places] = np.arange(len(places))
        owners[row, places] = owner
        wanted[row, span] = target
        used[row] += len(target)
    return PackedReports(tokens, positions, owners, wanted)
