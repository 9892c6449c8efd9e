"""What a sentence states and what it denies, as content words. No finding has a rule of its own."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agira_jax.core.text.lexicon import normalise


class Statement(NamedTuple):
    """Words that describe one thing, without those that only hedge, date or deny it."""

    words: tuple[str, ...]
    denied: bool


def _any_of(terms: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(term.strip() for term in terms.split('|'))})\b")


# These sound like denials, and leave the finding standing.
_NO_DENIAL = _any_of(
    r"""(?:no|without) (?:(?:significant|substantial|appreciable|interval) ){0,2}(?:changes?
    |increase|decrease|improvement)
    | (?:not|nor) (?:\w+ ){0,2}(?:changed|excluded?|ruled? out|resolved) | not only
    | (?:partial|incomplete|near(?:ly)?|almost)(?:ly)? (?:\w+ )?resol\w+"""
)
_TURNS = r"but|however|although|though|except|otherwise|whereas|apart from|aside from|other than"
_CLAUSE = re.compile(rf";|\b(?:{_TURNS}|(?:and|,) there (?:is|are))\b|, there (?:is|are)\b")
_DENIES_BEFORE = _any_of(
    r"""resolved | removed | cleared | absent | ruled out | (?:no|none|negative)$
    | (?:not|no longer) (?:\w+ )?(?:seen|identified|visible|visualized|present|evident
    |demonstrated|appreciated|noted)"""
)
_DENIES_AFTER = _any_of(
    r"""no | not | without | neither | negative for
    | (?:free|clear|absence|resolution|removal) of"""
)
_RESUMES = re.compile(r"\bwith\b|, (?=(?:the |\w+ ){1,4}(?:is|are|remains?) (?!seen|ident|pres))")
_NORMAL = _any_of(
    r"""normal\w* | unremarkable | clear | intact | sharp | midline | negative
    | well (?:aerated|expanded|inflated)"""
)
_SUBJECT = re.compile(
    r"\b(?:(?!with )\w+ ){0,6}"
    r"(?:is|are|appears?|remains?|shows?|reveals?|demonstrates?) (?:\w+ly )?$"
)
_ITEMS = re.compile(r",|\b(?:and|or|nor)\b")
_FILLER = _any_of(
    r"""x+ | \d+ | an? | the | there | this | these | that | which | it | is | are | was | were | be
    | been | has | have | of | in | on | at | to | for | from | by | as | with | within | and | or
    | nor | also | again | some | any | seen | noted | present | identified | demonstrat\w+
    | redemonstrat\w+ | visualized | visible | evident | evidence | signs? | findings? | appear\w*
    | remains? | shows? | may | might | could | can | cannot | likely | possibl\w | probabl\w
    | questionable | suspected | represent\w* | reflect\w* | suggest\w* | consistent | compatible
    | concerning | suspicious | favor\w* | versus | vs | related | secondary | due | most | stable
    | unchanged | persist\w* | prior | previous\w* | compared | comparison | since | exam\w* | study
    | interval | definite | would | includ\w+ | consider\w+ | areas? | views? | chest
    | radiograph\w* | ray | size | no | not | without | specifically | sided?"""
)
_ENDING = re.compile(
    r"(?<=\w{3})(?:ification|ations?|ative|ated|ments?|ities|ity|sis|tic|ies|ing|ed|es|ly|[sey])$"
)


@functools.lru_cache(maxsize=1 << 16)
def statements(sentence: str) -> tuple[Statement, ...]:
    """The abnormalities that a sentence states or denies. What it calls normal is left out.

    >>> statements("There is a small left effusion, but no pneumothorax.")
    (Statement(words=('small', 'left', 'effusion'), denied=False), \
Statement(words=('pneumothorax',), denied=True))
    """
    text = _NO_DENIAL.sub("", normalise(sentence, marks=";,"))
    found = (each for clause in _CLAUSE.split(text) for each in _read(clause.strip()))
    return tuple(each for each in found if each.words)


def content_words(text: str) -> tuple[str, ...]:
    """The words of any text that say something about an image."""
    return tuple(re.findall(r"[a-z0-9]+", _FILLER.sub("", normalise(text))))


def stems(words: Sequence[str]) -> frozenset[str]:
    """The words without their endings, so that "opacities" meets "opacity"."""
    return frozenset(_ENDING.sub("", word) for word in words)


def _read(clause: str) -> Iterator[Statement]:
    before, after = _DENIES_BEFORE.search(clause), _DENIES_AFTER.search(clause)
    if before and (not after or before.start() <= after.start()):
        # "Cardiomegaly with resolved effusion", "the effusion has resolved".
        stated, _, subject = clause[: before.start()].rpartition(" with ")
        follows = not content_words(subject)
        yield from _stated(stated)
        yield from _denied(clause[before.end() :] if follows else subject)
        yield from () if follows else _read(clause[before.end() :])
    elif after:
        head, rest = clause[: after.start()], clause[after.end() :]
        denied, *resumed = _RESUMES.split(rest, 1)
        # "The heart is not enlarged" denies an enlarged heart. "The lungs show no" states nothing.
        said_of = _SUBJECT.search(head)
        yield from _stated(head[: said_of.start()] if said_of else head)
        yield from _denied(said_of[0] + denied if said_of and after[0] == "not" else denied)
        yield from _read(resumed[0]) if resumed else ()
    else:
        yield from _stated(clause)


def _stated(text: str) -> Iterator[Statement]:
    """In "heart and hila are normal, with a small effusion", only the last part is abnormal."""
    if not _NORMAL.search(text):
        yield Statement(content_words(text), False)
    else:
        for part in re.split(r"\bwith\b|, (?!(?:\w+ ){0,3}(?:,|and\b))", text):
            if not _NORMAL.search(part):
                yield Statement(content_words(part), False)


def _denied(text: str) -> Iterator[Statement]:
    return (Statement(content_words(item), True) for item in _ITEMS.split(text))
