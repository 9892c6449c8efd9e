"""H0: a vector for the name of each label."""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from agira_jax.core.console import say
from agira_jax.core.errors import UserError
from agira_jax.core.text.tokenizer import Tokenizer
from gdmrg_jax.labeler import LABELS

_SHORTEST_PART = 4
_GLOVE_SCALE = 0.4  # about the root mean square of a GloVe vector's entries


def from_decoder(
    tokenizer: Tokenizer, words: Float[np.ndarray, "V D"], labels: Sequence[str] = LABELS
) -> Float[np.ndarray, "C D"]:
    """The mean of each name's word pieces, centred, and scaled like GloVe's vectors."""
    nodes = np.stack([words[pieces].mean(0) for pieces in tokenizer.encode(labels)])
    nodes = _distinct(nodes, "the decoder's vocabulary", labels) - nodes.mean(0)
    return (nodes * _GLOVE_SCALE / nodes.std()).astype(np.float32)


def from_glove(file: Path, labels: Sequence[str] = LABELS) -> Float[np.ndarray, "C D"]:
    """The mean of each name's words. An unknown word is spelt from known parts, or else skipped."""
    names = [re.findall("[a-z]+", label) for label in labels]
    words = sorted({word for name in names for word in name})
    vectors = _read_glove(file, {*words, *(part for word in words for part in _parts(word))})
    known = {}
    for word in words:
        parts = [word] if word in vectors else _spell(word, vectors)
        if parts != [word]:
            say(f"{file.name} lacks {word!r}: " + (" + ".join(parts) or "skipped"))
        if parts:
            known[word] = np.mean([vectors[part] for part in parts], 0)
    for label, name in zip(labels, names, strict=True):
        if not known.keys() & name:
            raise UserError(
                f"{file} has no vector for {label!r}. Use a larger GloVe file, or leave "
                "graph.glove empty to use the decoder's word embeddings."
            )
    nodes = [np.mean([known[word] for word in name if word in known], 0) for name in names]
    return _distinct(np.stack(nodes), str(file), labels)


def _parts(word: str) -> list[str]:
    """Its substrings, longest first."""
    sizes = range(len(word), _SHORTEST_PART - 1, -1)
    return [word[start : start + size] for size in sizes for start in range(len(word) - size + 1)]


def _spell(word: str, vectors: Mapping[str, np.ndarray]) -> list[str]:
    for part in _parts(word):
        if part in vectors:
            before, _, after = word.partition(part)
            return [*_spell(before, vectors), part, *_spell(after, vectors)]
    return []


def _read_glove(file: Path, wanted: set[str]) -> dict[str, np.ndarray]:
    advice = "graph.glove must name an unzipped text file such as glove.6B.300d.txt."
    vectors = {}
    try:
        with file.open(encoding="utf-8-sig") as lines:
            for line in lines:
                word, _, numbers = line.partition(" ")
                # The largest GloVe file has a few entries of several words.
                if word in wanted and re.match(r"[-+]?\.?\d", numbers):
                    vectors[word] = np.array(numbers.split(), np.float32)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read word vectors from {file}: {error}. {advice}") from error
    if len({len(vector) for vector in vectors.values()}) != 1:
        raise UserError(f"{file} does not hold word vectors of one length. {advice}")
    return vectors


def _distinct(
    nodes: Float[np.ndarray, "C D"], source: str, labels: Sequence[str]
) -> Float[np.ndarray, "C D"]:
    for first, second in itertools.combinations(range(len(nodes)), 2):
        if np.array_equal(nodes[first], nodes[second]):
            raise UserError(
                f"{source} gives {labels[first]!r} and {labels[second]!r} the same vector, so the "
                "graph could not tell them apart. Set graph.glove to a file that has both."
            )
    return nodes
