"""Radiographs in DICOM files: the picture as a viewer shows it, and the header."""

import datetime
import re
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from jaxtyping import Bool, Float32
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut

from agira_jax.core.errors import UserError
from agira_jax.core.images.intensity import check_pixel_count, luminance, unit_range
from agira_jax.core.spellings import NO_ID, projection_in

# pydicom's own decoder for these is under the GPL.
_BEYOND_BASELINE_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_LOSSY = (uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)
_OVERLAY_GROUPS = range(0x6000, 0x6020, 2)


def open_dicom(path: Path, *, pixels: bool = True) -> pydicom.Dataset:
    """Parses a file, with or without its preamble."""
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=not pixels)
    if "Rows" not in dataset or (pixels and "PixelData" not in dataset):
        raise UserError("it is a DICOM file with no picture in it")
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    check_pixel_count(dataset.Rows, dataset.Columns)
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise UserError(f"it holds {dataset.NumberOfFrames} frames, and a radiograph has one")
    return dataset


def displayed_pixels(dataset: pydicom.Dataset) -> Float32[np.ndarray, "H W"]:
    """Applies the modality LUT, then the VOI window, then the polarity."""
    stored = _stored_values(dataset)
    photometric = str(dataset.get("PhotometricInterpretation", "")).strip().upper()
    if photometric == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)
    if stored.ndim == 3:
        return unit_range(luminance(stored[..., :3]))
    padding = _padding(stored, dataset)
    if padding.any():
        stored = np.where(padding, stored[~padding].min(), stored)
    slope = _number(dataset, "RescaleSlope") or 1.0
    if dataset.get("ModalityLUTSequence"):
        stored = _looked_up(stored, dataset.ModalityLUTSequence[0], dataset)[0]
        values = stored.astype(np.float32)
    else:
        values = stored.astype(np.float32) * slope + (_number(dataset, "RescaleIntercept") or 0.0)
    grey = _windowed(values, dataset)
    if grey is None or _is_washed_out(grey):
        grey = unit_range(stored) if slope > 0 else 1 - unit_range(stored)
    grey = 1 - grey if photometric == "MONOCHROME1" else grey
    return np.where(padding, 0, grey).astype(np.float32)


def header_fields(dataset: pydicom.Dataset) -> dict[str, str]:
    """Returns what the header says of the patient, study, time and projection."""
    codes = dataset.get("ViewCodeSequence") or []
    described = [code.get("CodeMeaning") for code in codes] + [dataset.get("SeriesDescription")]
    orientation = "".join(str(side)[:1] for side in dataset.get("PatientOrientation") or [])
    projections = [_text(dataset.get("ViewPosition"))]
    projections += [projection_in(_text(description)) for description in described]
    projections.append("lateral" if orientation[:1] in ("A", "P") else "")
    patient = _text(dataset.get("PatientID"))
    return {
        "patient": "" if NO_ID.fullmatch(patient) or not patient.strip("0") else patient,
        "study": _text(dataset.get("StudyInstanceUID")),
        "time": _time(dataset),
        "projection": next((projection for projection in projections if projection), ""),
        "sex": _text(dataset.get("PatientSex")),
        "age": _text(dataset.get("PatientAge")),
        "modality": _text(dataset.get("Modality")),
        "orientation": orientation,
    }


def _stored_values(dataset: pydicom.Dataset) -> np.ndarray:
    """Returns the pixels without what lies in the bits that are not theirs."""
    syntax, bits = dataset.file_meta.TransferSyntaxUID, dataset.BitsStored
    signed = dataset.get("PixelRepresentation") == 1
    if syntax in _BEYOND_BASELINE_JPEG:
        import imagecodecs

        frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
        values = imagecodecs.jpeg8_decode(frame)
        if signed:
            values = (values.astype(np.int32) << (32 - bits)) >> (32 - bits)
    else:
        values = dataset.pixel_array
    if signed or values.dtype.kind != "u":
        return values
    for group in _OVERLAY_GROUPS:
        # An overlay with no data of its own lies in one of the pixels' bits.
        position = dataset.get((group, 0x0102))
        if position and position.value and (group, 0x3000) not in dataset:
            values = values & ~np.array(1 << position.value).astype(values.dtype)
    top = 2**bits - 1
    # Where much of the picture is past BitsStored, it is the header that is wrong.
    if values.max() > top and np.mean(values > top) < 0.25:
        return np.minimum(values, top) if syntax in _LOSSY else values & top
    return values


def _padding(stored: np.ndarray, dataset: pydicom.Dataset) -> Bool[np.ndarray, "H W"]:
    """PS3.3 C.7.5.1.1.2: the pixels that only fill the picture up to a rectangle."""
    stated = [dataset.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    ends = np.array([end for end in stated if isinstance(end, int)], int)
    # Writers confuse the signed and the unsigned spelling of one 16-bit value.
    ends = ends.astype(np.int16 if stored.dtype.kind == "i" else np.uint16)
    if not len(ends) or (padding := (stored >= ends.min()) & (stored <= ends.max())).all():
        return np.zeros(stored.shape, bool)
    # A value that adjoins the picture's own is also its blackest or whitest, and must stay so.
    low, high = float(stored[~padding].min()), float(stored[~padding].max())
    margin = (high - low) / 16
    return padding & ((stored < low - margin) | (stored > high + margin))


def _looked_up(
    values: np.ndarray, item: pydicom.Dataset, dataset: pydicom.Dataset
) -> tuple[np.ndarray, int]:
    """PS3.3 C.11.1: returns each value's entry in a table, and the entry that would be white."""
    entries, first, bits = item.LUTDescriptor
    entries, data = entries % 65536 or 65536, item.LUTData
    if isinstance(data, bytes):
        order = ">" if dataset.original_encoding[1] is False else "<"
        table = np.frombuffer(data + bytes(len(data) % 2), f"{order}u2")
    else:
        table = np.array(data, ndmin=1)
    table = table.astype("<u2")
    # 8-bit entries come one to a word, or two.
    if len(table) < entries and len(table) == (entries + 1) // 2:
        table = table.view(np.uint8)[:entries]
    if first >= 32768 and values.min() < 0:
        first -= 65536
    # Many tables declare 16 bits and hold 12, and some hold more than they declare.
    highest = max(1, int(table.max()))
    white = 2**bits - 1 if highest.bit_length() == bits else highest
    return table[np.clip(np.rint(values).astype(np.int32) - first, 0, len(table) - 1)], white


def _is_washed_out(grey: np.ndarray) -> bool:
    """Tells a window that misses the picture: a stale one, or one that was fitted to a mark."""
    step = 1 + min(grey.shape) // 256
    return np.ptp(np.quantile(grey[::step, ::step], [0.03, 0.97])) < 0.1


def _windowed(values: np.ndarray, dataset: pydicom.Dataset) -> np.ndarray | None:
    """PS3.3 C.11.2: the first VOI table or window, onto [0, 1]."""
    if dataset.get("VOILUTSequence"):
        entries, white = _looked_up(values, dataset.VOILUTSequence[0], dataset)
        return entries / np.float32(white)
    centre, width = _number(dataset, "WindowCenter"), _number(dataset, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    function = _text(dataset.get("VOILUTFunction")).upper()
    if function == "SIGMOID":
        return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
    if function != "LINEAR_EXACT":
        if width <= 1:
            return None
        centre, width = centre - 0.5, width - 1
    return np.clip((values - centre) / width + 0.5, 0, 1)


def _time(dataset: pydicom.Dataset) -> str:
    for kind in ("Study", "Series", "Acquisition", "Content"):
        date = re.sub(r"\D", "", _text(dataset.get(f"{kind}Date")))
        clock = re.sub(r"\D", "", _text(dataset.get(f"{kind}Time")).split(".")[0])
        for stamp in (date + clock.ljust(6, "0"), date + "000000"):
            try:
                return datetime.datetime.strptime(stamp, "%Y%m%d%H%M%S").isoformat()
            except ValueError:
                continue
    return ""


def _number(dataset: pydicom.Dataset, keyword: str) -> float | None:
    value = dataset.get(keyword)
    if isinstance(value, MultiValue):
        value = value[0] if value else None
    return None if value in (None, "") else float(value)


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()
