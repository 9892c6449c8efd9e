"""Reports for image files, where one bad file does not lose the others."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from agira_jax.core.commands.answers import Record, read_and_check, slug
from agira_jax.core.console import warn
from agira_jax.core.errors import UserError
from agira_jax.core.images.reading import find_images
from agira_jax.core.pages.files import claim_output
from agira_jax.core.pages.pictures import overlay, write_png
from gdmrg_jax.inference import Model, parse_forced
from gdmrg_jax.labeler import LABELS, STATES

_BATCHES_AT_ONCE = 4


def report_files(
    model: Model,
    paths: Sequence[str],
    force: Mapping[str, str] | None = None,
    heatmaps: str | None = None,
    overwrite: bool = False,
    strict: bool = False,
) -> Iterator[Record]:
    """For each image: `image`, then `text`, `findings` and perhaps `heatmap`, or else `error`."""
    for label, state in parse_forced(force or {}).items():
        if not model.blueprint.seen[label, state]:
            warn(f"no training report had {LABELS[label]} {STATES[state]}, so expect little of it")
    files = find_images(paths)
    pictures = [f"{number:04}-{slug(file.stem)}.png" for number, file in enumerate(files, 1)]
    if heatmaps and not model.config.fusion.enabled:
        raise UserError("this model was trained without DGSA, so it has no heat maps to draw.")
    folder = claim_output(heatmaps, overwrite, pictures) if heatmaps else Path()

    chunk = _BATCHES_AT_ONCE * model.config.decoding.batch_size
    for records, images in read_and_check(files, model.read, chunk, strict):
        results = model.generate(list(images.values()), force=force)
        for (number, image), result in zip(images.items(), results, strict=True):
            findings = {name: dataclasses.asdict(each) for name, each in result.findings.items()}
            record = records[number]
            record.update(text=result.text, findings=findings)
            if heatmaps:
                picture = overlay(image, result.attention, extent=result.view_box)
                record["heatmap"] = str(write_png(folder / pictures[number], picture))
        yield from records.values()


def describe(record: Mapping[str, Any], everything: bool = False) -> str:
    """A record for the terminal, with the findings that are positive, uncertain or forced."""
    lines = [record["image"], *(f"  WARNING: {text}" for text in record.get("warnings", ()))]
    silence = "Refused" if record.get("warnings") else "Unreadable"
    lines.append("  " + record.get("text", f"{silence}: no report."))
    for name, finding in record.get("findings", {}).items():
        if everything or finding["forced"] or finding["state"] in ("positive", "uncertain"):
            state = finding["state"] + (" (forced)" if finding["forced"] else "")
            score = "not learnt"
            if finding["probability"] is not None:
                score = f"p {finding['probability']:.2f}, threshold {finding['threshold']:.2f}"
            lines.append(f"  {name:<27} {state:<19} {score}")
    if "heatmap" in record:
        lines.append(f"  Heat map: {record['heatmap']}")
    return "\n".join(lines)
