"""From files as they were downloaded to a data set folder."""

import contextlib
import dataclasses
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import pandas as pd

from agira_jax.core.console import say
from agira_jax.core.dataset.folder import UNFINISHED, Dataset
from agira_jax.core.errors import UserError
from agira_jax.core.prepare.assembly import assemble, join_records
from agira_jax.core.prepare.listing import Listing, PrepareOptions
from agira_jax.core.prepare.pixels.store import PixelStore, strict_error
from agira_jax.core.prepare.pixels.views import NO_VIEW, OTHER_VIEW
from agira_jax.core.prepare.planning import plan_jobs
from agira_jax.core.prepare.rows.details import DETAILS
from agira_jax.core.prepare.sources.catalogue import check_request, list_source
from agira_jax.core.prepare.writing import FILES, SHEETS, publish, write_tables
from agira_jax.core.storage import read_description

if TYPE_CHECKING:
    from agira_jax.core.anatomy.segmenter import Segmenter

_PATH_OPTIONS = ("images", "masks", "chexmask", "reports", "splits", "projections")


def prepare(
    source: str,
    path: str | os.PathLike[str] | None,
    out: str | os.PathLike[str],
    size: int = 512,
    **settings: Any,
) -> Dataset:
    """Writes the data set folder `out` from the files of a source, and returns it opened.

    `settings` are the fields of `PrepareOptions`. The same call resumes an interrupted one, and
    does nothing where `out` already holds its result. Another result needs `overwrite=True`.
    """
    source_path, folder = None if path is None else _absolute(path), _absolute(out)
    for name in filter(settings.get, _PATH_OPTIONS):
        settings[name] = _located(settings[name], source_path)
    options = PrepareOptions(size=size, **settings)
    check_request(source, source_path, options)
    with _working_folder(folder) as unfinished:
        listing = list_source(source, source_path, options, unfinished / "unpacked")
        planned, jobs = plan_jobs(listing, options, unfinished)
        _check_losses(planned, source, options)
        store = PixelStore(unfinished, jobs, size)
        segmenter = _segmenter(options, generated=listing.jobs is not None)
        recipe = _recipe(planned.drop(columns=list(DETAILS)), listing, options, store.signatures)
        # What the first release did not store has a recipe of its own, which its folders lack.
        additions = _digest((options.segment, options.segmenter), planned[list(DETAILS)])
        if (folder / "summary.json").exists() and not options.overwrite:
            summary = Dataset.open(folder).summary
            stored = summary.get("additions", None if options.segment else additions)
            if (summary["recipe"], stored) != (recipe, additions):
                raise UserError(
                    f"{folder} already holds another data set; choose another --out, or pass "
                    "--overwrite to replace it"
                )
            say(f"{folder} is already prepared from these files.")
        else:
            store.fill(options.workers, strict=options.strict)
            unstated_view = "guess" if options.guess_views else listing.unstated_view
            rows = join_records(planned, store.records(), unfinished / FILES[0], unstated_view)
            _check_losses(rows, source, options)
            contents = assemble(rows, listing, options)
            if segmenter:
                from agira_jax.core.prepare.pixels.examining import examine

                contents = examine(contents, unfinished, segmenter, options.segment)
            trainable = listing.labels_for_training and not options.evaluation_labels
            facts = {
                "source": source,
                "root": listing.root and str(listing.root),
                "size": size,
                "seed": options.seed,
                "recipe": recipe,
                "additions": additions,
                "labels_for_training": trainable and len(contents.labels.columns) > 0,
            }
            write_tables(unfinished, contents, listing.queries, facts)
            publish(unfinished, folder)
    return Dataset.open(folder)


def _segmenter(options: PrepareOptions, generated: bool) -> "Segmenter | None":
    """Imports JAX only if there are images to check."""
    if generated or not (options.check or options.segment):
        return None
    from agira_jax.core.anatomy.segmenter import load_segmenter

    return load_segmenter(options.segmenter)


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def _located(path: str | os.PathLike[str], source: Path | None) -> Path:
    """Looks for an option's file in the current folder, and then in the data's."""
    places = [_absolute(path)]
    if source:
        places.append(_absolute((source if source.is_dir() else source.parent) / path))
    return next(filter(Path.exists, places), places[0])


@contextlib.contextmanager
def _working_folder(out: Path) -> Iterator[Path]:
    """Lends the locked working folder inside `out`, which stays only if it has work to resume."""
    unfinished, existed = out / UNFINISHED, out.exists()
    if existed and not out.is_dir():
        raise UserError(f"{out} is a file; --out names a folder")
    is_dataset = "recipe" in read_description(out / "summary.json")
    if not is_dataset and not (unfinished / "journal.jsonl").exists():
        taken = [name for name in (*FILES, *SHEETS) if (out / name).exists()]
        if taken:
            raise UserError(
                f"{out} is not a data set folder, and its {taken[0]} would be lost; "
                "choose another --out"
            )
    unfinished.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(unfinished / "lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(f"another prepare is writing {out}; wait for it to end") from None
    finished = False
    try:
        yield unfinished
        finished = True
    finally:
        pixels = unfinished / FILES[0]
        resumable = (out / FILES[0]).exists() and not (out / "summary.json").exists()
        resumable |= pixels.exists() and pixels.stat().st_size > 0
        lock.release()
        if finished or not resumable:
            shutil.rmtree(unfinished, ignore_errors=True)
            if not existed and not any(out.iterdir()):
                out.rmdir()


def _check_losses(rows: pd.DataFrame, source: str, options: PrepareOptions) -> None:
    lost = rows[rows["reason"] != ""]
    if len(lost) == len(rows):
        counts = ", ".join(f"{n:,} {reason}" for reason, n in lost["reason"].value_counts().items())
        first = lost.iloc[0]
        hint = {
            "missing image": "; --images=DIR says where the files lie",
            NO_VIEW: "; --guess-views tells the views from the pixels",
        }.get(first["reason"], "")
        raise UserError(
            f"no image is left: {counts}. The first is {first['image']}: {first['detail']}{hint}"
        )
    # Published data sets hold other views as a matter of course.
    faults = lost if source == "table" else lost[~lost["reason"].isin([OTHER_VIEW, NO_VIEW])]
    if options.strict and len(faults):
        raise strict_error(*faults.iloc[0][["image", "reason", "detail"]])


def _recipe(
    rows: pd.DataFrame, listing: Listing, options: PrepareOptions, signatures: list[str]
) -> str:
    """Returns a hash of all that decides the result."""
    deciding = dataclasses.replace(options, strict=False, overwrite=False, workers=0)
    facts = deciding, signatures, list(listing.queries)
    return _digest(facts, rows, listing.labels, listing.boxes)


def _digest(facts: Any, *tables: pd.DataFrame | None) -> str:
    digest = hashlib.sha256(ascii(facts).encode())
    for table in tables:
        for name, column in () if table is None else table.items():
            for start in range(0, len(column), 10_000):
                cells = map(str, (name, *column.iloc[start : start + 10_000].tolist()))
                digest.update("\0".join(cells).encode(errors="backslashreplace"))
    return digest.hexdigest()[:16]
