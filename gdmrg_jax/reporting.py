"""Reports for image files, where one bad file does not lose the others."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agira_jax.core.commands.answers import Record, read_and_check, slug
from agira_jax.core.console import warn
from agira_jax.core.errors import UserError
from agira_jax.core.images.reading import ImageError, find_images
from agira_jax.core.pages.files import claim_output
from agira_jax.core.pages.pictures import overlay, write_png
from gdmrg_jax.inference import Model, Result, parse_forced
from gdmrg_jax.labeler import STATES

_BATCHES_AT_ONCE = 4


def report_files(
    model: Model,
    paths: Sequence[str],
    force: Mapping[str, str] | None = None,
    heatmaps: str | None = None,
    overwrite: bool = False,
    strict: bool = False,
    study: Mapping[str, Sequence[str] | None] | None = None,
) -> Iterator[Record]:
    """For each image: `image`, then `text`, `findings`, `sentences` and more, or else `error`.

    `study` may have `laterals`, `priors` and `indications`, with one entry an image.
    """
    for label, state in parse_forced(force or {}, model.labels).items():
        if not model.blueprint.seen[label, state]:
            name = model.labels[label]
            warn(f"no training report had {name} {STATES[state]}, so expect little of it")
    files = find_images(paths)
    given = {name: values for name, values in (study or {}).items() if values}
    for name, values in given.items():
        if len(values) != len(files):
            raise UserError(
                f"there are {len(files)} images but {len(values)} {name}. Give --{name[:-1]} once "
                'for each image, with "" for a gap.'
            )
    pictures = [f"{number:04}-{slug(file.stem)}.png" for number, file in enumerate(files, 1)]
    if heatmaps and not model.config.fusion.enabled:
        raise UserError("this model was trained without DGSA, so it has no heat maps to draw.")
    folder = claim_output(heatmaps, overwrite, pictures) if heatmaps else Path()

    chunk = _BATCHES_AT_ONCE * model.config.decoding.batch_size
    for records, images in read_and_check(files, model.read, chunk, strict):
        more = _read_studies(model, given, records, images)
        results = model.generate(list(images.values()), **more, force=force)
        for (number, image), result in zip(images.items(), results, strict=True):
            record = records[number]
            record["text"], record["disagreements"] = result.text, result.disagreements
            record["findings"] = {k: dataclasses.asdict(v) for k, v in result.findings.items()}
            record["sentences"] = [{"text": s.text, "labels": s.labels} for s in result.sentences]
            if heatmaps:
                _draw(record, result, image, folder / pictures[number])
        yield from records.values()


def _read_studies(
    model: Model,
    given: Mapping[str, Sequence[str]],
    records: dict[int, Record],
    images: dict[int, np.ndarray],
) -> dict[str, list[Any]]:
    """A study with an unreadable lateral or prior gets an error, and leaves `images`."""
    read = []
    for number in list(images):
        try:
            own = {name: values[number] for name, values in given.items()}
            files = {name: file for name, file in own.items() if file and name != "indications"}
            read.append(own | {name: model.read(file) for name, file in files.items()})
        except ImageError as error:
            warn(str(error))
            records[number]["error"] = str(error)
            del images[number]
    return {name: [study[name] for study in read] for name in given}


def _draw(record: Record, result: Result, image: np.ndarray, file: Path) -> None:
    picture = functools.partial(overlay, image, extent=result.view_box)
    record["heatmap"] = str(write_png(file, picture(result.attention)))
    pairs = zip(record["sentences"], result.sentences, strict=True)
    for number, (entry, sentence) in enumerate(pairs, 1):
        path = file.parent / "sentences" / f"{file.stem}-{number}.png"
        entry["heatmap"] = str(write_png(path, picture(sentence.attention)))


def describe(record: Mapping[str, Any], everything: bool = False) -> str:
    """A record for the terminal, with the findings that are stated, forced or disputed."""
    lines = [record["image"], *(f"  WARNING: {text}" for text in record.get("warnings", ()))]
    silence = "Refused" if record.get("warnings") else "Unreadable"
    lines.append("  " + record.get("text", f"{silence}: no report."))
    for name, finding in record.get("findings", {}).items():
        stated = finding["state"] in ("positive", "uncertain")
        if everything or stated or finding["forced"] or not finding["agrees"]:
            state = finding["state"] + (" (forced)" if finding["forced"] else "")
            score = "not learnt"
            if finding["probability"] is not None:
                score = f"p {finding['probability']:.2f}, threshold {finding['threshold']:.2f}"
            notes = [score, finding["side"], "" if finding["agrees"] else "THE REPORT DISAGREES"]
            lines.append(f"  {name:<27} {state:<19} {', '.join(filter(None, notes))}")
    if "heatmap" in record:
        lines.append(f"  Heat map: {record['heatmap']}")
    return "\n".join(lines)
