"""Turns a sentence into the sequence of terms that the rules know."""

import dataclasses
import functools

from agira_jax.core.data.lexicon import Lexicon, normalise
from gdmrg_jax.labeler.cues import CUES, Cue
from gdmrg_jax.labeler.findings import MENTIONS, QUALITIES, STRUCTURES


@dataclasses.dataclass(frozen=True)
class Mention:
    """A finding that is named outright."""

    labels: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Structure:
    """A part of the body."""

    name: str


@dataclasses.dataclass(frozen=True)
class Quality:
    """Something said of a part of the body."""

    name: str


Term = Cue | Mention | Structure | Quality


def read_terms(sentence: str) -> list[Term]:
    """Returns the terms of a sentence in order, leaving out every other word."""
    terms = _lexicon().read(normalise(sentence, marks=";,:?"))
    return [term for term in terms if term is not Cue.INERT]


@functools.cache
def _lexicon() -> Lexicon[Term]:
    table: dict[Term, str] = {Mention(labels): terms for labels, terms in MENTIONS.items()}
    table.update(CUES.items())
    table.update((Structure(name), terms) for name, terms in STRUCTURES.items())
    table.update((Quality(name), terms) for name, terms in QUALITIES.items())
    return Lexicon(table)
