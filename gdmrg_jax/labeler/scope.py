"""How far each denial and each doubt reaches within a sentence."""

from collections.abc import Iterator, Sequence

from gdmrg_jax.labeler.cues import Cue
from gdmrg_jax.labeler.names import BLANK, NEGATIVE, POSITIVE, UNCERTAIN
from gdmrg_jax.labeler.terms import Mention, Quality, Structure, Term

# No list in a report is longer, and the bound keeps text without full stops linear in time.
REACH = 40
JOINTS = (Cue.COMMA, Cue.AND, Cue.OR)

_FORWARD = {Cue.DENY_NEXT: NEGATIVE, Cue.DOUBT_NEXT: UNCERTAIN, Cue.SUPPOSE_NEXT: BLANK}
_BACKWARD = {
    Cue.DENY_PREVIOUS: NEGATIVE,
    Cue.DOUBT_PREVIOUS: UNCERTAIN,
    Cue.SUPPOSE_PREVIOUS: BLANK,
}
_EITHER = {Cue.DENY_EITHER: NEGATIVE, Cue.DOUBT_EITHER: UNCERTAIN}
_VERBS = (Cue.VERB, *_BACKWARD)


def term_states(terms: Sequence[Term]) -> list[int]:
    """Returns the state in which each term of a sentence is spoken of."""
    states = [POSITIVE] * len(terms)
    for position, term in enumerate(terms):
        if not isinstance(term, Cue):
            continue
        if term in _FORWARD or (term in _EITHER and _leads_a_finding(terms, position)):
            state, reached = (_FORWARD | _EITHER)[term], _forward(terms, position)
        elif term in _BACKWARD or term in _EITHER:
            state, reached = (_BACKWARD | _EITHER)[term], _backward(terms, position)
        elif term is Cue.OR:
            state, reached = UNCERTAIN, _alternatives(terms, position)
        else:
            continue
        for index in reached:
            # "No opacity to suggest pneumonia": a doubt inside a denial is still a denial.
            if states[index] == POSITIVE or (states[index] == UNCERTAIN and state == NEGATIVE):
                states[index] = state
    return states


def _leads_a_finding(terms: Sequence[Term], position: int) -> bool:
    """Tells "resolved effusion" from "effusion resolved"."""
    for term in terms[position + 1 : position + REACH]:
        if isinstance(term, Mention | Quality):
            return True
        if term in JOINTS or term is Cue.STOP:
            break
    return False


def _forward(terms: Sequence[Term], cue: int) -> Iterator[int]:
    has_subject = has_verb = False
    is_supposed = terms[cue] is Cue.SUPPOSE_NEXT
    for index in range(cue + 1, min(cue + REACH, len(terms))):
        term = terms[index]
        # "If there is concern for a fracture" supposes the whole clause.
        if term is Cue.STOP and not (is_supposed and index == cue + 1):
            return
        if is_supposed and term is Cue.VERB and Cue.ASSERT in terms[index + 1 : index + 2]:
            return
        # The comma of "no acute, displaced fracture" ends nothing.
        ends_item = has_subject and (term is Cue.COMMA or term is Cue.AND)
        if ends_item and (has_verb or _opens_statement(terms[index + 1 : index + REACH])):
            return
        has_subject = has_subject or not isinstance(term, Cue)
        has_verb = has_verb or (has_subject and term is Cue.VERB)
        yield index


def _opens_statement(rest: Sequence[Term]) -> bool:
    """Tells "no pneumothorax, small effusion" from "no pneumothorax, small effusion or edema"."""
    if not rest:
        return False
    for term in rest:
        if term is Cue.OR:
            return False
        if term is Cue.STOP or term in _FORWARD or term is Cue.VERB:
            break
    # "..., heart is enlarged" and "..., effusion is unchanged" have a verb of their own.
    has_verb = Cue.VERB in rest[1:3]
    is_described = has_verb and (isinstance(rest[0], Structure) or Cue.ASSERT in rest[2:3])
    return rest[0] is Cue.ASSERT or rest[0] in _EITHER or rest[0] in _FORWARD or is_described


def _backward(terms: Sequence[Term], cue: int) -> Iterator[int]:
    has_subject = is_list = False
    pending: list[int] = []
    for index in range(cue - 1, max(cue - REACH, -1), -1):
        term = terms[index]
        if term is Cue.STOP or (has_subject and term is Cue.COMMA and not is_list):
            break
        if is_list and term in _VERBS:
            # What stands before the "and" is a statement of its own.
            return
        if has_subject and term in JOINTS:
            is_list = True
            yield from pending
            pending = []
        has_subject = has_subject or isinstance(term, Mention | Quality)
        pending.append(index)
    yield from pending


def _alternatives(terms: Sequence[Term], position: int) -> Iterator[int]:
    """The two findings of "atelectasis or pneumonia", neither of which is certain."""
    following = (
        index
        for index in range(position + 1, min(position + 4, len(terms)))
        if terms[index] is not Cue.ASSERT and not isinstance(terms[index], Structure)
    )
    second = next(following, None)
    if second is not None and isinstance(terms[second], Mention):
        yield second
        if position and isinstance(terms[position - 1], Mention):
            yield position - 1
