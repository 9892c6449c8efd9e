"""An .npz file that is written a few rows at a time, and goes on after an interruption."""

import shutil
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from agira_jax.core.console import say, track
from agira_jax.core.errors import UserError
from agira_jax.core.storage import flush, read_description, write_description

Arrays = Mapping[str, np.ndarray]

_CHUNK = 64


def write_rows(
    out: Path,
    identity: str,
    count: int,
    compute: Callable[[range], Arrays],
    finish: Callable[[np.ndarray], Arrays],
) -> None:
    """Joins what `compute` gives for each few of `count` items. It may leave items out.

    `compute` also gives `items`, the numbers of those that it kept. `finish` gets all of these, and
    gives further, small arrays. Work of the same `identity` is not done twice.
    """
    work = out.with_name(f"{out.name}.unfinished")
    work.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(work / ".lock", timeout=0):
            layouts = _fill(work, identity, count, compute)
            items: Any = np.fromfile(work / "items", layouts.pop("items")["descr"]) if count else []
            _join(work, layouts, finish(np.asarray(items, int)), out)
    except filelock.Timeout:
        raise UserError(f"another process is writing {out}; wait, or name another --out") from None
    shutil.rmtree(work)


def _fill(work: Path, identity: str, count: int, compute: Callable[[range], Arrays]) -> dict:
    known = read_description(work / "progress.json")
    known = known if known.get("identity") == identity else {}
    done, layouts = known.get("done", 0), known.get("layouts", {})
    if done:
        say(f"Resuming after {done:,} of {count:,} images")
    for start in track(range(done, count, _CHUNK), "Embedding"):
        items = range(start, min(start + _CHUNK, count))
        for name, rows in compute(items).items():
            empty = {"descr": rows.dtype.str, "shape": [0, *rows.shape[1:]], "bytes": 0}
            layout = layouts.setdefault(name, empty)
            with (work / name).open("ab") as file:
                file.truncate(layout["bytes"])
                file.write(rows.tobytes())
            flush(work / name)
            layout["shape"][0] += len(rows)
            layout["bytes"] += rows.nbytes
        progress = {"identity": identity, "done": items.stop, "layouts": layouts}
        write_description(work / "progress.json", progress)
    return layouts


def _join(work: Path, layouts: Mapping[str, dict], small: Arrays, out: Path) -> None:
    with zipfile.ZipFile(work / "whole.npz", "w") as archive:
        for name, layout in layouts.items():
            header = {"descr": layout["descr"], "shape": tuple(layout["shape"])}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array_header_1_0(entry, header | {"fortran_order": False})
                with (work / name).open("rb") as rows:
                    shutil.copyfileobj(rows, entry)
        for name, array in small.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)
    flush(work / "whole.npz")
    (work / "whole.npz").replace(out)
