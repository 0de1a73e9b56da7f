"""The part of `paddle.io` with which PaddleNLP's Taskflow batches its inputs: in order, and in this process."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdrt.compat.placeholders import not_provided
from pdrt.errors import UnsupportedError
from pdrt.inference import EagerTensor


class Dataset:
    """A base for anything with `__getitem__` and `__len__`."""


@dataclass(eq=False)
class BatchSampler:
    dataset: Sized | None = None
    sampler: Iterable[int] | None = None
    shuffle: bool = False
    batch_size: int = 1
    drop_last: bool = False

    def __iter__(self) -> Iterator[list[int]]:
        if self.shuffle:
            raise UnsupportedError(not_provided("Shuffling in paddle.io"))
        indices = list(range(len(self.dataset or ())) if self.sampler is None else self.sampler)
        batches = (indices[at : at + self.batch_size] for at in range(0, len(indices), self.batch_size))
        return (batch for batch in batches if len(batch) == self.batch_size or not self.drop_last)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class DataLoader:
    def __init__(
        self,
        dataset: Any,
        *,
        batch_sampler: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        **for_workers_and_devices: Any,
    ) -> None:
        self.dataset, self.collate_fn = dataset, collate_fn or _collate
        self.batch_sampler = batch_sampler or BatchSampler(dataset, None, shuffle, batch_size, drop_last)

    def __iter__(self) -> Iterator[Any]:
        return (_tensors(self.collate_fn([self.dataset[index] for index in batch])) for batch in self.batch_sampler)

    def __len__(self) -> int:
        return len(self.batch_sampler)


def _collate(samples: list[Any]) -> Any:
    first = samples[0]
    if isinstance(first, Mapping):
        return {key: _collate([sample[key] for sample in samples]) for key in first}
    if isinstance(first, list | tuple):
        return [_collate(list(field)) for field in zip(*samples, strict=True)]
    return samples if isinstance(first, str | bytes) else np.stack(samples)


def _tensors(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _tensors(each) for key, each in batch.items()}
    if isinstance(batch, list | tuple):
        return [_tensors(each) for each in batch]
    return EagerTensor(batch) if isinstance(batch, np.ndarray) else batch
