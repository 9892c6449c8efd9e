"""An evaluation's metrics as tables, for the page and for the terminal."""

import dataclasses
import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Any

from agira_jax.core.statistics import Estimate
from gdmrg_jax.evaluation.clinical import MEASURES
from gdmrg_jax.evaluation.protocols import PROTOCOLS

NOTICE = "Research software: not for diagnosis."

_TITLES = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    **{"rouge_l": "ROUGE-L", "cider": "CIDEr", "meteor": "METEOR", "f1": "F1"},
}


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text, numbers and `Estimate`s. The terminal leaves out those that are `detail`."""

    title: str
    caption: str
    rows: list[dict[str, Any]]
    detail: bool = False


def tables(metrics: Mapping[str, Any]) -> Iterator[Table]:
    """Lays out the content of metrics.json, with the constant baseline beside every score."""
    settings, baseline = metrics["settings"], metrics["constant_baseline"]
    counts = {name: metrics[f"{name}_reports"] for name in ("distinct", "empty")}
    caption = (
        f"{metrics['cases']:,} cases of {metrics['patients']:,} patients, one for each "
        f"{settings['per']} in split {settings['split']}."
    )
    if unreferenced := metrics["cases_without_reference"]:
        caption += f" {unreferenced:,} have no reference, and are scored on their labels alone."
    if unanswered := metrics["cases_without_prediction"]:
        caption += f" {unanswered:,} more have no prediction, and are not scored."
    rows = [{**counts, "distinct references": metrics["distinct_references"]}]
    if "agreement" in metrics:
        rows[0]["state exactly their findings"] = Estimate.from_json(metrics["agreement"])
    if "inputs" in settings:
        caption += f" Given beside the image: {', '.join(settings['inputs']) or 'nothing'}."
    yield Table("Reports", f"{caption} {metrics['caveat']}".strip(), rows)

    def others(*path: str) -> dict[str, Any]:
        found = {}
        for name, other in metrics["compared"].items():
            found[name] = functools.reduce(operator.getitem, path, other)
            found[f"generated minus {name}"] = functools.reduce(
                operator.getitem, path, other["difference"]
            )
        return found | {"constant report": functools.reduce(operator.getitem, path, baseline)}

    for protocol, scores in metrics.get("text", {}).items():
        systems = {"generated": scores, **others("text", protocol)}
        description = settings["protocols"][protocol]
        if PROTOCOLS[protocol].rare_below and not settings["training_reports"]:
            description += " (no word is, since the data set has no training reports)"
        yield Table(f"Wording, {protocol} protocol", f"{description}.", _beside(systems))
    labelled = f"Labeler: {settings['labeler']}; uncertain counts as {settings['uncertain']}."
    if clinical := metrics.get("clinical"):
        systems = {"generated": clinical, **others("clinical")}
        title = "Findings against the references"
        usual = "five_findings" in clinical
        over = "the 14 CheXpert labels" if usual else ", ".join(clinical["findings"])
        yield Table(title, f"Over {over}. {labelled}", _beside(systems))
        if usual:
            five = {name: scores["five_findings"] for name, scores in systems.items()}
            caption = "Cardiomegaly, edema, consolidation, atelectasis and pleural effusion."
            yield Table("The five CheXpert findings", caption, _beside(five), detail=True)
        yield _by_finding("Each finding against the references", clinical)
    if own := metrics.get("data_set_labels"):
        systems = {
            "generated": own,
            "shuffled": own["shuffled"],
            **others("data_set_labels"),
        }
        caption = (
            f"Over {', '.join(own['findings'])}. Shuffled: the same reports dealt at random among "
            f"the images. {labelled}"
        )
        yield Table("Findings against the data set's labels", caption, _beside(systems))
        yield _by_finding("Each finding against the data set's labels", own)
    if groups := metrics["subgroups"]:
        caption = "Micro-F1 against the references (clinical) and the data set's labels."
        yield Table("Sub-populations", caption, _rows("group", groups), detail=True)
    if pointed := metrics.get("grounding"):
        caption = (
            "How often the map of a sentence that states a finding peaks inside its box, beside "
            "the maps of that finding's other cases."
        )
        yield Table("Visual grounding", caption, _rows("finding", pointed), detail=True)


def headlines(scores: Mapping[str, Any]) -> dict[str, Any]:
    """The figures that a paper's table or a model card gives, of metrics or of their draws."""
    found: dict[str, Any] = {}
    for protocol, text in list(scores.get("text", {}).items())[-1:]:
        found |= {f"{_title(n)} ({protocol})": text[n] for n in ("bleu_4", "rouge_l", "cider")}
    for key, against in (("clinical", "reports"), ("data_set_labels", "labels")):
        for measure in MEASURES if key in scores else ():
            found[f"Micro {_title(measure)} ({against})"] = scores[key][f"micro_{measure}"]
    return found


def _rows(kind: str, groups: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [
        {kind: name}
        | {_title(key): x if key == "cases" else Estimate.from_json(x) for key, x in own.items()}
        for name, own in groups.items()
    ]


def _beside(systems: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    names = [name for name, value in systems["generated"].items() if "value" in value]
    return [
        {
            "score": _title(name),
            **{system: Estimate.from_json(s[name]) for system, s in systems.items()},
        }
        for name in names
    ]


def _by_finding(title: str, scores: Mapping[str, Any]) -> Table:
    rows = [
        {
            "finding": label,
            "positives": found["positives"],
            "predicted": found["predicted"],
            **{_title(measure): Estimate.from_json(found[measure]) for measure in MEASURES},
        }
        for label, found in scores["findings"].items()
    ]
    return Table(title, "n/a: no positive on either side.", rows, detail=True)


def _title(name: str) -> str:
    return _TITLES.get(name) or " ".join(_TITLES.get(word, word) for word in name.split("_"))
