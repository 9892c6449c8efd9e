"""The two containers that `torch.save` writes, read without PyTorch."""

import dataclasses
import io
import math
import mmap
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from agira_jax.core.weights.safe_pickle import Name, ignored, read_pickle

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES: dict[str, np.dtype] = {
    f"torch.{name}Storage": np.dtype(dtype)
    for name, dtype in {
        "Double": np.float64,
        "Float": np.float32,
        "Half": np.float16,
        "BFloat16": ml_dtypes.bfloat16,
        "Long": np.int64,
        "Int": np.int32,
        "Short": np.int16,
        "Char": np.int8,
        "Byte": np.uint8,
        "Bool": np.bool_,
    }.items()
}
# What training scripts commonly save beside the weights.
_BYSTANDERS = (
    *("argparse.Namespace", "types.SimpleNamespace", "torch.Size", "torch.device"),
    *("collections.defaultdict", "collections.Counter", "_codecs.encode"),
    *("pathlib.PosixPath", "pathlib.WindowsPath", "numpy.dtype", "numpy.ndarray"),
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
    *(
        f"{module}.{name}"
        for module in ("builtins", "__builtin__")
        for name in ("set", "dict", "list", "int", "long", "float", "bytes")
    ),
)


@dataclasses.dataclass(frozen=True)
class _Storage:
    key: str
    dtype: np.dtype
    length: int


@dataclasses.dataclass(frozen=True)
class Tensor:
    """A view of a storage, whose bytes have not been read yet."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        """The size of the tensor once it is read."""
        return math.prod(self.shape) * self.storage.dtype.itemsize

    def read(self, storage_bytes: Callable[[str], bytes]) -> np.ndarray:
        """Returns the values, as an array of their own."""
        dtype = self.storage.dtype
        if not self.nbytes:
            return np.zeros(self.shape, dtype)
        data = storage_bytes(self.storage.key)
        reach = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        if len(data) != self.storage.length * dtype.itemsize:
            raise ValueError("a tensor's data has the wrong length")
        if self.offset + reach >= self.storage.length:
            raise ValueError("a tensor reaches outside its data")
        strides = [stride * dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, dtype, data, self.offset * dtype.itemsize, strides).copy()


def read_zip(path: Path, most_bytes: int) -> tuple[Any, Callable[[str], bytes]]:
    """Returns the saved object, with `Tensor` leaves, and a reader of the storages."""
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if sum(member.file_size for member in archive.infolist()) > most_bytes:
            raise ValueError("it is oversized once unpacked")
        indexes = [name for name in names if name.endswith("/data.pkl")]
        if not indexes:
            raise ValueError("it is a zip archive that torch.save did not write")
        root = min(indexes, key=len).removesuffix("data.pkl")
        if f"{root}byteorder" in names and archive.read(f"{root}byteorder") != b"little":
            raise ValueError("it was written on a big-endian machine")
        saved = read_pickle(io.BytesIO(archive.read(f"{root}data.pkl")), _BUILDERS, _storage)

    def storage_bytes(key: str) -> bytes:
        with zipfile.ZipFile(path) as archive:
            return archive.read(f"{root}data/{key}")

    return saved, storage_bytes


def read_legacy(path: Path) -> tuple[Any, Callable[[str], bytes]]:
    """Like `read_zip`, for the format before PyTorch 1.6: five pickles, then the storages."""
    storages: dict[str, _Storage] = {}

    def remember(identifier: Any) -> _Storage:
        storage = _storage(identifier)
        storages.setdefault(storage.key, storage)
        return storage

    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if read_pickle(data, _BUILDERS, remember) != _LEGACY_MAGIC:
        raise ValueError("it is a pickle that torch.save did not write")
    _, machine, saved, keys = (read_pickle(data, _BUILDERS, remember) for _ in range(4))
    if machine["little_endian"] is not True:
        raise ValueError("it was written on a big-endian machine")
    spans, position = {}, data.tell()
    for key in keys:
        storage = storages[str.__str__(key)]
        start = position + 8
        end = start + storage.length * storage.dtype.itemsize
        if end > len(data) or int.from_bytes(data[position:start], "little") != storage.length:
            raise ValueError("it ends before its tensors do")
        spans[key], position = slice(start, end), end
    return saved, lambda key: data[spans[key]]


def _storage(identifier: Any) -> _Storage:
    match identifier:
        case ("storage", Name(kind), str(key), _, int(length), *view) if not any(view):
            return _Storage(key, _DTYPES[kind], _count(length))
    raise ValueError("it refers to something other than a tensor's data")


def _count(number: Any) -> int:
    if not isinstance(number, int) or not 0 <= number < 2**48:
        raise ValueError("a tensor has an impossible size")
    return number


def _tensor(storage: Any, offset: Any, shape: Any, strides: Any, *_: Any) -> Tensor:
    if not isinstance(storage, _Storage) or not len(shape) == len(strides) <= 32:
        raise ValueError("a tensor is malformed")
    return Tensor(storage, _count(offset), tuple(map(_count, shape)), tuple(map(_count, strides)))


def _ordered_dict(pairs: Any = ()) -> dict[str, Any]:
    # Python 2 passed the items as an argument.
    return {key: value for key, value in pairs if isinstance(key, str)}


_BUILDERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys((*_DTYPES, *_BYSTANDERS), ignored),
    "collections.OrderedDict": _ordered_dict,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
}
