"""Arrays on a torch device that NumPy's functions accept, so that one step serves both libraries.

They implement NumPy's dispatch protocols (NEP 13, 18 and 35) for the operations that `longterm`
uses, with NumPy's type promotion. A host operand is uploaded. Indices from `nonzero`, Python
values and `np.asarray` are on the host, and each of those waits for the device.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from torch import Tensor

_TORCH_DTYPES = {
    np.dtype(name): getattr(torch, name)
    for name in ("bool", "uint8", "int16", "int64", "float32", "float64")
}
_NUMPY_DTYPES = {torch_dtype: dtype for dtype, torch_dtype in _TORCH_DTYPES.items()}
_RENAMED_UFUNCS: dict[str, Callable[..., Tensor]] = {
    "equal": torch.eq,
    "invert": torch.bitwise_not,
    "power": torch.pow,
    "vecdot": torch.linalg.vecdot,
}
_PYTHON_NUMBERS = (int, float)


def upload_values(values: np.ndarray, device: torch.device) -> "DeviceArray | DeviceRecords":
    """Return a copy of `values` on `device`."""
    if values.dtype.kind == "V":
        row_bytes = np.frombuffer(values.tobytes(), np.uint8).reshape(-1, values.itemsize)
        return DeviceRecords(torch.tensor(row_bytes, device=device), values.dtype)
    return DeviceArray(torch.tensor(values, device=device))


@lru_cache(1024, typed=True)
def _get_constant(value: float, dtype: torch.dtype | None, device: torch.device) -> Tensor:
    return torch.tensor(value, dtype=dtype, device=device)


def _get_dtype(operand: Any) -> Any:
    """Return the dtype of `operand`, or the type of a Python number, which promotes weakly."""
    if type(operand) in _PYTHON_NUMBERS:
        return type(operand)
    return operand.dtype if isinstance(operand, DeviceArray) else np.asarray(operand).dtype


def _wrap_method(method: Callable[..., Tensor]) -> Callable[..., "DeviceArray"]:
    """Return a method that passes its tensor and its arguments to the torch `method`."""
    return lambda self, *args, **kwargs: DeviceArray(method(self.tensor, *args, **kwargs))


class _TensorBacked:
    """The operations along the first axis, which plain and structured arrays share."""

    tensor: Tensor

    def __len__(self) -> int:
        return len(self.tensor)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        method = getattr(self, f"_numpy_{function.__name__}", None)
        return method(*args, **kwargs) if method else NotImplemented

    def _convert_operand(self, value: Any, dtype: np.dtype | None = None) -> Tensor:
        """Return `value` as a tensor on this array's device."""
        torch_dtype = None if dtype is None else _TORCH_DTYPES[dtype]
        if isinstance(value, int | float):
            return _get_constant(value, torch_dtype, self.tensor.device)
        if not isinstance(value, _TensorBacked):
            value = upload_values(np.asarray(value), self.tensor.device)
        tensor: Tensor = value.tensor
        return tensor if torch_dtype is None else tensor.to(torch_dtype)

    def _convert_index(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return tuple(map(self._convert_index, index))
        if isinstance(index, list):
            index = np.array(index, np.intp)
        is_array = isinstance(index, np.ndarray | DeviceArray)
        return self._convert_operand(index) if is_array else index

    def _numpy_asarray(self, values: np.ndarray) -> Any:
        return upload_values(values, self.tensor.device)

    def _numpy_zeros(self, shape: Any, dtype: Any) -> Any:
        dtype = np.dtype(dtype)
        if dtype.kind == "V":
            row_bytes = self.tensor.new_zeros((shape, dtype.itemsize), dtype=torch.uint8)
            return DeviceRecords(row_bytes, dtype)
        return DeviceArray(self.tensor.new_zeros(shape, dtype=_TORCH_DTYPES[dtype]))

    _numpy_empty = _numpy_zeros


class DeviceArray(_TensorBacked, NDArrayOperatorsMixin):
    """An array of numbers. As in NumPy, a basic index gives a view."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    @property
    def dtype(self) -> np.dtype:
        return _NUMPY_DTYPES[self.tensor.dtype]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def mT(self) -> "DeviceArray":
        return DeviceArray(self.tensor.mT)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.tensor.cpu().numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __getitem__(self, index: Any) -> "DeviceArray":
        return DeviceArray(self.tensor[self._convert_index(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tensor[self._convert_index(index)] = self._convert_operand(value, self.dtype)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, where: Any = None
    ) -> Any:
        if method != "__call__":
            return NotImplemented
        dtypes = ufunc.resolve_dtypes((*map(_get_dtype, inputs), None))
        function = _RENAMED_UFUNCS.get(ufunc.__name__) or getattr(torch, ufunc.__name__)
        result = DeviceArray(function(*map(self._convert_operand, inputs, dtypes)))
        if out is None:
            return result
        self._numpy_copyto(out[0], result, where)
        return out[0]

    all = _wrap_method(torch.all)
    any = _wrap_method(torch.any)
    argmax = _wrap_method(torch.argmax)
    argmin = _wrap_method(torch.argmin)
    clip = _wrap_method(torch.clip)
    max = _wrap_method(torch.amax)
    reshape = _wrap_method(Tensor.reshape)
    sum = _wrap_method(torch.sum)

    def astype(self, dtype: Any) -> "DeviceArray":
        return DeviceArray(self.tensor.to(_TORCH_DTYPES[np.dtype(dtype)], copy=True))

    def nonzero(self) -> tuple[np.ndarray, ...]:
        return np.asarray(self).nonzero()

    def repeat(self, count: int, axis: int) -> "DeviceArray":
        return DeviceArray(self.tensor.repeat_interleave(count, axis))

    def take(self, index: Any, axis: int) -> "DeviceArray":
        return DeviceArray(self.tensor.index_select(axis, self._convert_index(index)))

    def tolist(self) -> Any:
        return self.tensor.tolist()

    def _numpy_concatenate(self, arrays: Any, axis: int = 0, dtype: Any = None) -> "DeviceArray":
        dtype = dtype or np.result_type(*(part.dtype for part in arrays))
        return DeviceArray(torch.cat([self._convert_operand(part, dtype) for part in arrays], axis))

    def _numpy_copyto(self, destination: Any, source: Any, where: Any = None) -> None:
        if where is not None:
            source = self._numpy_where(where, source, destination)
        destination[...] = source

    def _numpy_count_nonzero(self, _: Any) -> int:
        return int(self.tensor.count_nonzero())

    def _numpy_where(self, condition: Any, *choices: Any) -> "DeviceArray":
        dtype = np.result_type(*(getattr(choice, "dtype", choice) for choice in choices))
        first, second = (self._convert_operand(choice, dtype) for choice in choices)
        return DeviceArray(torch.where(self._convert_operand(condition), first, second))


class DeviceRecords(_TensorBacked):
    """A one-dimensional structured array, as a row of bytes for each record. Fields are views."""

    def __init__(self, tensor: Tensor, dtype: np.dtype) -> None:
        self.tensor = tensor
        self.dtype = dtype
        self._fields: dict[str, DeviceArray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceRecords, (self.tensor, self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.tensor.cpu().numpy()).view(self.dtype)[:, 0]

    def __getitem__(self, name: str) -> DeviceArray:
        if name not in self._fields:
            assert self.dtype.fields is not None
            dtype, offset, *_ = self.dtype.fields[name]
            values = self.tensor[:, offset : offset + dtype.itemsize]
            values = values.view(_TORCH_DTYPES[dtype.base]).view(len(self), *dtype.shape)
            self._fields[name] = DeviceArray(values)
        return self._fields[name]

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, str):
            self[index][...] = value
        else:
            self.tensor[self._convert_index(index)] = self._convert_operand(value)

    def take(self, index: Any, axis: int = 0) -> "DeviceRecords":
        return DeviceRecords(self.tensor.index_select(axis, self._convert_index(index)), self.dtype)

    def view(self, dtype: np.dtype) -> "DeviceRecords":
        return DeviceRecords(self.tensor, dtype)

    def _numpy_concatenate(self, arrays: Any, dtype: np.dtype) -> "DeviceRecords":
        return DeviceRecords(torch.cat(list(map(self._convert_operand, arrays))), dtype)
