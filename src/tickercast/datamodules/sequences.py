"""Rows are stored once. A batch is a list of row ranges, and one indexed gather."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tickercast.arrays import Ints, Mask
from tickercast.datamodules.examples import Inputs, find_forecastable_rows

ABSENT = -1


class Sequences(NamedTuple):
    """Each forecasts rows `first` to `last` of one segment: arrays [n].

    Across markets, each forecasts one date, and both arrays are its rows [n, M], or ABSENT.
    """

    first: Ints
    last: Ints

    @property
    def size(self) -> int:
        return len(self.first)

    @property
    def lengths(self) -> Ints:
        return self.last - self.first + 1

    def take(self, indices: Ints | slice) -> Sequences:
        return Sequences(self.first[indices], self.last[indices])


def split_into_spans(
    rows: Ints, segment_ids: Ints, span: int | None, phases: Ints | None = None
) -> Sequences:
    """Cover `rows` with sequences of at most `span` bars, or with one per segment for None.

    `phases` moves each segment's boundaries, so that a row has new neighbours in each epoch.
    """
    segments = segment_ids[rows]
    is_boundary = np.diff(segments) != 0
    if span is not None:
        is_boundary |= np.diff((rows if phases is None else rows + phases[segments]) // span) != 0
    return Sequences(rows[np.append(True, is_boundary)], rows[np.append(is_boundary, True)])


def group_by_date(rows: Ints, inputs: Inputs, markets: list[str]) -> Sequences:
    """For each date of `rows`, every market's row that could be forecast on it."""
    panel = inputs.panel
    market_indices = {market: column for column, market in enumerate(markets)}
    columns = np.array([market_indices.get(ticker, ABSENT) for ticker in panel.tickers])[
        panel.ticker_ids
    ]
    present = np.flatnonzero(find_forecastable_rows(panel, inputs.window) & (columns != ABSENT))
    grid = np.full((len(panel.calendar), len(markets)), ABSENT)
    grid[panel.date_ids[present], columns[present]] = present
    grid = grid[np.unique(panel.date_ids[rows])]
    return Sequences(grid, grid)


class Gathered(NamedTuple):
    x: Tensor  # [B, T, F], or [B, M, T, F] across markets
    rows: Tensor  # [B, S] or [B, M]: the row forecast at each position
    present: Tensor  # same shape: False for padding and absent markets


class ForecastBatch(NamedTuple):
    """A batch for inference. It stays on the CPU, and the predictor moves what it needs."""

    x: Tensor  # see Gathered
    present: Tensor
    requested: Tensor  # like `present`: the n positions to forecast
    rows: Tensor  # [n]
    return_scale: Tensor | None = None  # [n], see `Predictor.decode_states`
    labels: Tensor | None = None  # [n, *], only in `Trainer.test`


def find_segment_starts(segment_ids: Ints) -> Tensor:
    """The first row [N] of each row's segment, from ascending `segment_ids` [N]."""
    lengths = np.bincount(segment_ids)
    return torch.from_numpy((lengths.cumsum() - lengths).astype(np.int32)[segment_ids])


def gather_inputs(
    values: Tensor,
    segment_starts: Tensor,
    sequences: Sequences,
    warmup_length: int,
    span: int | None = None,
) -> Gathered:
    """The inputs of each sequence, from `warmup_length` bars before its first row.

    `span`, the count of positions, defaults to the longest sequence's length. Short sequences
    repeat their last bar, which a causal network's earlier states cannot see. Where the warm-up
    exceeds a row's history, its segment's first bar repeats: earlier rows are another ticker's.
    """
    first, last = (copy_to_device(bound[..., None], values.device).long() for bound in sequences)
    span = span or int(sequences.lengths.max())
    earliest_rows = segment_starts.take(first)
    if span == 1 and values.is_cpu and first.ndim == 2:
        window_starts = first - warmup_length
        if (window_starts >= earliest_rows).all():  # one copy per window instead of one per bar
            x = values.unfold(0, warmup_length + 1, 1).mT.index_select(0, window_starts[:, 0])
            return Gathered(x, first, torch.ones_like(first, dtype=torch.bool))
    requested = first + torch.arange(-warmup_length, span, device=values.device)
    rows = torch.minimum(requested, last).clamp_(min=earliest_rows)
    x = select_rows(values, rows)
    present = requested[..., warmup_length:] == rows[..., warmup_length:]
    if sequences.first.ndim == 2:
        x *= present[..., None]
    return Gathered(x, rows[..., warmup_length:].flatten(1), present.flatten(1))


def select_rows(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, in under half of its time on a CPU."""
    return values.index_select(0, rows.flatten()).view(*rows.shape, *values.shape[1:])


def copy_to_device(array: Ints | Mask, device: torch.device) -> Tensor:
    """On CUDA the copy is from pinned memory, so the host does not wait for queued kernels."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
