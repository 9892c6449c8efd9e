"""Appending decoded images to the unfinished data set, so that an interrupted run can go on."""

import hashlib
import itertools
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from agira_jax.core.console import say, track
from agira_jax.core.errors import UserError
from agira_jax.core.images.reading import ImageError, image_shape, stored_shape
from agira_jax.core.prepare.pixels.jobs import FileJob, Job
from agira_jax.core.prepare.pixels.workers import run_chunks

_CHUNK = 16
# Changes with the records or the reading of pixels, so that a resumed run does not mix two kinds.
_READER = "4:"
_COMMIT_SECONDS = 1.0
_PHANTOM_IMAGES_A_JOB = 6


class PixelStore:
    """pixels.bin and masks.bin, with a journal that has a line for each chunk of jobs in them."""

    def __init__(self, folder: Path, jobs: Sequence[Job], size: int) -> None:
        self._folder, self._size = folder, size
        self._journal = folder / "journal.jsonl"
        self._files = (folder / "pixels.bin", folder / "masks.bin")
        self._chunks = [jobs[start : start + _CHUNK] for start in range(0, len(jobs), _CHUNK)]
        self.signatures = [
            hashlib.sha256(ascii([size, *(job.signature() for job in chunk)]).encode()).hexdigest()
            for chunk in self._chunks
        ]

    def fill(self, workers: int, *, strict: bool) -> None:
        """Runs the jobs that the journal does not hold yet."""
        done = self._rewind()
        chunks = self._chunks[done:]
        if done:
            say(f"Resuming: {sum(map(len, self._chunks[:done])):,} images are already decoded.")
        self._check_space([job for chunk in chunks for job in chunk])
        with (
            self._files[0].open("ab") as pixels,
            self._files[1].open("ab") as masks,
            self._journal.open("a") as journal,
        ):
            lines: list[str] = []

            def commit() -> None:
                # The journal may only name bytes that have reached the disk.
                for file in (pixels, masks):
                    file.flush()
                    os.fsync(file.fileno())
                journal.writelines(lines)
                journal.flush()
                lines.clear()

            finished = run_chunks(chunks, self._size, workers)
            finished = track(finished, f"Images, in batches of {_CHUNK}", len(chunks))
            committed = time.monotonic()
            try:
                for signature, results in zip(self.signatures[done:], finished, strict=True):
                    for image in itertools.chain.from_iterable(results):
                        if strict and "reason" in image.record:
                            raise strict_error(**image.record)
                        image.record.update(start=pixels.tell(), mask_start=masks.tell())
                        image.record.update(mask_length=masks.write(image.masks))
                        pixels.write(image.pixels)
                    records = [[image.record for image in images] for images in results]
                    ends = pixels.tell(), masks.tell()
                    lines.append(json.dumps([_READER + signature, ends, records]) + "\n")
                    if time.monotonic() - committed > _COMMIT_SECONDS:
                        commit()
                        committed = time.monotonic()
            finally:
                finished.close()  # type: ignore[attr-defined]
                commit()

    def records(self) -> Iterator[list[dict[str, Any]]]:
        """Yields the records of each job's images."""
        with self._journal.open() as journal:
            for line in journal:
                yield from json.loads(line)[2]

    def _rewind(self) -> int:
        """Cuts all three files back to the last chunk that is whole and still wanted."""
        for file in (self._journal, *self._files):
            file.touch()
        sizes = [file.stat().st_size for file in self._files]
        done, journal_end, kept_ends = 0, 0, [0, 0]
        with self._journal.open("rb") as journal:
            for wanted, line in zip(self.signatures, journal, strict=False):
                try:
                    signature, ends, _ = json.loads(line)
                except ValueError:
                    break
                whole = line.endswith(b"\n") and ends[0] <= sizes[0] and ends[1] <= sizes[1]
                if signature != _READER + wanted or not whole:
                    break
                done, journal_end, kept_ends = done + 1, journal_end + len(line), ends
        for file, end in zip((self._journal, *self._files), (journal_end, *kept_ends), strict=True):
            os.truncate(file, end)
        return done

    def _check_space(self, jobs: Sequence[Job]) -> None:
        sample = [self._bytes_of(job) for job in jobs[:: max(1, len(jobs) // 32)]]
        needed = 1.1 * len(jobs) * sum(sample) / max(1, len(sample))
        free = shutil.disk_usage(self._folder).free
        if needed > free:
            raise UserError(
                f"the images need about {needed / 1e9:,.2f} GB and {self._folder.parent} has "
                f"{free / 1e9:,.2f} GB free; choose another --out, or a smaller --size"
            )

    def _bytes_of(self, job: Job) -> int:
        if not isinstance(job, FileJob):
            return _PHANTOM_IMAGES_A_JOB * self._size**2
        try:
            height, width = stored_shape(*image_shape(Path(job.name)), size=self._size)
        except (ImageError, ZeroDivisionError):
            return 0
        return height * width


def strict_error(file: str, reason: str, detail: str) -> UserError:
    """Returns the error for a row that `--strict` does not let go."""
    cause = f"{reason} ({detail})" if detail else reason
    return UserError(f"{file}: {cause}; mend it, or leave out --strict to skip it")
