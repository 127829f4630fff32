"""Windows of hits, for the models that read a complete window at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from host.training.dataset import Segment

Item = TypeVar("Item")
_MAX_CHUNK_VALUES = 1 << 22


class FittedModel(NamedTuple):
    """The prediction functions and size of a trained model."""

    predict: Callable[[Segment], NDArray[np.float64]]  # at each hit that completes a window
    predict_next_hit: Callable[[Segment], object]  # makes one prediction from the latest window, for timing
    size_bytes: int


class Windows:
    """The windows of `window` hits of `segments`, `stride` hits apart, that end in a labelled hit.

    They are gathered on demand, since they overlap.
    """

    def __init__(self, segments: list[Segment], window: int, stride: int = 1) -> None:
        start_indices = np.cumsum([0, *map(len, segments)])
        end_indices = np.concatenate(
            [
                start + np.arange(window - 1, len(segment), stride)
                for start, segment in zip(start_indices, segments, strict=False)
            ]
        )
        labels = np.concatenate([segment.labels for segment in segments])[end_indices]
        is_labelled = np.isfinite(labels)
        if not is_labelled.any():
            raise UserError(f"The training runs have too few labelled windows of {window} hits. Lower --window.")
        self.labels, self._hit_indices = labels[is_labelled], end_indices[is_labelled, None] + np.arange(1 - window, 1)
        self._inputs = np.concatenate([segment.inputs for segment in segments])

    def __len__(self) -> int:
        return self.labels.size

    def get_batch(self, indices: Sequence[int] | NDArray[np.int64]) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """Return the inputs, of shape (window, hit, input), and the last labels of the windows at `indices`."""
        return self._inputs[self._hit_indices[indices]], self.labels[indices]


def sample_evenly(items: Sequence[Item], max_count: int | None) -> list[Item]:
    """Return at most `max_count` evenly spaced `items`. None is no limit."""
    item_count = min(max_count or len(items), len(items))
    return [items[(2 * index + 1) * len(items) // (2 * item_count)] for index in range(item_count)]


def subsample_segments(segments: list[Segment], max_hits: int | None, window: int) -> list[Segment]:
    """Return evenly spaced parts of `segments`, with about `max_hits` hits in all (None: no limit).

    Each part has a labelled window of `window` hits.
    """
    if max_hits is None or sum(map(len, segments)) <= max_hits:
        return segments
    part_length = max(4 * window, 100)
    parts = [
        segment[start : start + part_length] for segment in segments for start in range(0, len(segment), part_length)
    ]
    return sample_evenly(
        [part for part in parts if np.isfinite(part.labels[window - 1 :]).any()], max_hits // part_length
    )


def wrap_window_model(
    model: Callable[[NDArray[np.float32]], NDArray[np.floating]], window: int, size_bytes: int
) -> FittedModel:
    """Wrap `model`, which maps an array of shape (window, hit, input) to one heat flux per window.

    `window` is the window length in hits, and `size_bytes` is the model's size.
    """

    def predict(segment: Segment) -> NDArray[np.float64]:
        hit_indices = np.arange(len(segment) - window + 1)[:, None] + np.arange(window)
        chunk_size = max(_MAX_CHUNK_VALUES // (window * segment.inputs.shape[1]), 1)
        parts = [
            model(segment.inputs[hit_indices[start : start + chunk_size]])
            for start in range(0, len(hit_indices), chunk_size)
        ]
        return np.concatenate([np.empty(0), *parts])

    return FittedModel(predict, lambda segment: model(segment.inputs[None]), size_bytes)
