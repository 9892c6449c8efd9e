"""Four-state batches, as a pure function of the seed and the step."""

import dataclasses
import math

import jax
import numpy as np

from agira_jax.core.dataset.order import batch_rows, host_share
from agira_jax.data.batch import Batch, MaskedWords, OtherViews, PhraseTruths
from agira_jax.data.capacity import choose_capacities
from agira_jax.data.packing import fill, place
from agira_jax.data.phrases import Phrase, PhraseTable
from agira_jax.data.texts import ReportTable, Tokens
from agira_jax.data.views import ViewSource
from agira_jax.settings import Settings

# Studies drawn ahead of the run to size its batches.
_PLANNED_STUDIES = 20_000


@dataclasses.dataclass(frozen=True)
class _Plan:
    """One part of a batch, before its shape is chosen."""

    places: np.ndarray  # in the global batch
    states: np.ndarray  # [studies, 4] manifest rows, -1 where absent
    texts: list[Tokens]  # the reports' copies for masking first, if any, then the distinct texts
    starts: np.ndarray
    rows: int
    text_of: np.ndarray  # indices into `texts`: each study's report, fragments and phrases
    fragment_ids: np.ndarray  # [studies, R], equal for equal fragments across the global batch
    masked: np.ndarray  # tokens to mask in each report
    studies: np.ndarray
    copies: np.ndarray  # which of the stem's copies of each study's frontal image
    phrases: list[Phrase]  # of the whole batch, part by part

    @property
    def demand(self) -> tuple[int, int, int]:
        return self.rows, int((self.states[:, 1:] >= 0).sum()), int(self.masked.sum())


class Batches:
    """The loop's batch source. `states` holds each study's four manifest rows."""

    def __init__(
        self,
        settings: Settings,
        states: np.ndarray,
        reports: ReportTable,
        views: ViewSource,
        *,
        steps: int,
        parts: int,
        phrases: PhraseTable | None = None,
    ) -> None:
        self.phrases = phrases
        self.settings, self.states, self.reports, self.views = settings, states, reports, views
        self.parts, size = parts, settings.train.batch_size
        # The shapes come from one seed's steps, so that every seed shares the compiled programs.
        planned = range(max(16, min(steps, _PLANNED_STUDIES // size)))
        demands = np.array([_demand(self._plan(0, step)) for step in planned])
        rows = 5 + (settings.loss.phrases_per_study if phrases else 0)
        limit = size // parts * np.array([rows, 3, reports.length])
        shapes = choose_capacities(demands, settings.train.shapes, steps, limit)
        # The last shape holds any batch at all. It is compiled only if a step ever needs it.
        self.capacities = np.concatenate([np.unique(shapes, axis=0), [limit]])
        self._smallest_step = int((demands <= self.capacities[0]).all(1).argmax())

    def batch(self, step: int, host: int = 0, hosts: int = 1) -> Batch:
        """One host's share of a step's batch, in the smallest shape that holds it."""
        plans = self._plan(self.settings.seed, step)
        capacity = self.capacities[(self.capacities >= _demand(plans)).all(1).argmax()]
        return self._assemble(host_share(plans, host, hosts), capacity)

    def examples(self, host: int = 0, hosts: int = 1) -> list[Batch]:
        """A batch of each shape that the run expects."""
        plans = host_share(self._plan(0, self._smallest_step), host, hosts)
        return [self._assemble(plans, shape) for shape in self.capacities[:-1]]

    def _plan(self, seed: int, step: int) -> list[_Plan]:
        data, loss = self.settings.data, self.settings.loss
        studies = batch_rows(len(self.states), self.settings.train.batch_size, seed, step)
        generator = np.random.default_rng([seed, step])
        drawn = []
        for study in studies:
            report, fragments = self.reports.draw(
                study, generator, data.shuffle_sentences, data.sentence_dropout
            )
            whole = loss.full_to_full or not loss.anatomy_weight
            drawn.append([report, *([report] * 3 if whole else fragments)])
        ids = _number(drawn)[1][:, 1:]
        stem_copies = generator.integers(1 + data.stem_copies, size=len(studies))
        views = (self.states[studies] >= 0).sum(1)
        dealt, phrases = _deal(views, [len(texts[0]) for texts in drawn], self.parts), []
        if table := self.phrases:
            each = loss.phrases_per_study
            chosen = table.draw(studies, each * len(studies), generator)
            for at in dealt.ravel():
                phrases += chosen[at * each : (at + 1) * each]
                drawn[at] += [table.tokens(p, self.reports.length) for p in phrases[-each:]]
        plans = []
        for places in dealt:
            mine = [drawn[i] for i in places]
            distinct, text_of = _number(mine)
            copies = [texts[0] for texts in mine] if loss.mlm_weight else []
            texts = copies + distinct
            starts, rows = place([len(text) for text in texts], self.reports.length)
            masked = np.array([math.ceil(loss.text_mask_ratio * (len(t) - 2)) for t in copies], int)
            states = self.states[studies[places]]
            text_of += len(copies)
            packing = texts, np.array(starts), rows, text_of, ids[places], masked
            plans.append(
                _Plan(places, states, *packing, studies[places], stem_copies[places], phrases)
            )
        return plans

    def _assemble(self, plans: list[_Plan], capacity: np.ndarray) -> Batch:
        parts = [self._part(plan, *capacity.tolist()) for plan in plans]
        return jax.tree.map(lambda *arrays: _stack(arrays), *parts)

    def _part(self, plan: _Plan, rows: int, other_slots: int, masked_slots: int) -> Batch:
        other = masked = phrases = None
        starts, frontal = _slots(plan.starts[plan.text_of]), plan.states[:, 0]
        if self.phrases:
            truths = self.phrases.truths(plan.studies, plan.phrases)
            phrases = PhraseTruths(starts[:, 4:], *truths, self.views.regions[frontal])
        if other_slots:
            study, state = np.nonzero(plan.states[:, 1:] >= 0)
            images = _slots(plan.states[study, state + 1], other_slots)
            views = self.views.read(images, crops=False)
            other = OtherViews(views, _slots(study, other_slots), _slots(state + 1, other_slots))
        if masked_slots and (count := len(plan.masked)):
            masked = MaskedWords(
                _slots(plan.starts[:count]),
                _slots(np.array([len(text) for text in plan.texts[:count]])),
                _slots(np.repeat(np.arange(count), plan.masked), masked_slots),
                _slots(np.concatenate([np.arange(words) for words in plan.masked]), masked_slots),
            )
        return Batch(
            place=_slots(plan.places),
            frontal=self.views.read(frontal, bool(self.settings.loss.anatomy_weight), plan.copies),
            other=other,
            texts=fill(plan.texts, plan.starts.tolist(), rows, self.reports.length),
            text_start=starts[:, :4],
            fragment_id=_slots(plan.fragment_ids),
            masked=masked,
            phrases=phrases,
        )


def _deal(views: np.ndarray, lengths: list[int], parts: int) -> np.ndarray:
    """[parts, studies] places. Every part is padded to the fullest, so the work is dealt evenly."""
    rounds = np.lexsort((np.array(lengths), views)).reshape(-1, parts)
    rounds[1::2] = rounds[1::2, ::-1].copy()
    return np.sort(rounds.T)


def _demand(plans: list[_Plan]) -> np.ndarray:
    return np.max([plan.demand for plan in plans], 0)


def _slots(values: np.ndarray, count: int = 0) -> np.ndarray:
    """The values as int32, followed by -1 up to `count`."""
    if count:
        values = np.concatenate([values, np.full(count - len(values), -1)])
    return values.astype(np.int32)


def _number(texts: list[list[Tokens]]) -> tuple[list[Tokens], np.ndarray]:
    """The distinct texts, and the index of each text among them."""
    seen: dict[Tokens, int] = {}
    indices = np.array([[seen.setdefault(text, len(seen)) for text in row] for row in texts])
    return list(seen), indices


def _stack(arrays: tuple[np.ndarray, ...]) -> np.ndarray:
    return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)
