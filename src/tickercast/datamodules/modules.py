"""The three LightningDataModules: sliding windows, whole companies, and markets by date."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat, starmap
from typing import Annotated, Any, Literal, NamedTuple, Protocol

import numpy as np
import torch
from lightning import LightningDataModule
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from tickercast.arrays import Floats, Ints
from tickercast.config.settings import build_from_settings
from tickercast.datamodules.augmentation import make_noisy_copies
from tickercast.datamodules.examples import Examples
from tickercast.datamodules.sequences import (
    ForecastBatch,
    Sequences,
    copy_to_device,
    find_segment_starts,
    gather_inputs,
    group_by_date,
    select_rows,
    split_into_spans,
)
from tickercast.errors import TickercastError
from tickercast.market.panel import Panel
from tickercast.networks.base import Network

# Small data gets smaller batches, so that an epoch still holds enough steps to learn from.
MIN_STEPS = 24
MIN_SEQUENCES = 8
DEVICE_MEMORY_FRACTION = 0.5  # of free GPU memory for the rows; more is streamed from the host
FLOATS_PER_GATHER = 2**24  # of padded batches


class Batch(NamedTuple):
    x: Tensor  # see Gathered
    rows: Tensor
    present: Tensor
    labels: Tensor  # [B, S, targets], NaN at positions without a loss
    next_bars: Tensor | None = None  # [B, S, F], in training a network that generates them
    dates: Tensor | None = None  # [B, S], indices in the calendar, with `includes_dates`


@dataclass(frozen=True)
class Layout:
    """The config's `data.batches`."""

    layout: Literal["windows", "companies", "markets"] = "windows"
    companies: PositiveInt = 64
    noisy_copies: Annotated[float, Field(ge=0, le=1)] = 0.0
    noise: NonNegativeFloat = 0.1


class TestSplit(Protocol):
    """The rows of `Trainer.test` and `Trainer.predict`."""

    def generate_batches(self) -> Iterator[ForecastBatch]: ...

    def load_labels(self) -> Floats:
        """[N, *] as in `Examples.labels`, NaN outside the test rows."""

    def score_forecasts(self, rows: Ints, values: Floats) -> float:
        """The target's evaluation metric."""


def limit_batch_size(batch_size: int, row_count: int) -> int:
    """The targets per step for `row_count` training rows."""
    return min(batch_size, max(row_count // MIN_STEPS, MIN_SEQUENCES))


class Loader:
    """Batches whose count is the same in every epoch and on every rank."""

    def __init__(self, length: int, generate_batches: Callable[[], Iterator[Batch]]) -> None:
        self._length, self._generate_batches = length, generate_batches

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        return self._generate_batches()


class WindowDataModule(LightningDataModule):
    """Sliding windows. Where the network shares work, `span` neighbours form one sequence."""

    includes_dates = False
    prefers_fixed_shapes = False  # if set, batches are padded where the layout allows it
    # Only `lightning_modules` sets these, so that DDP's processes get no copy of the panel.
    test_split: TestSplit
    panel: Panel

    def __init__(
        self,
        examples: Examples,
        network: Network,
        layout: Layout,
        batch_size: int,
        span: int,
        seed: int,
    ) -> None:
        """`batch_size` counts targets, over all devices."""
        super().__init__()
        self.seed = seed
        self.can_pad_batches = not network.mixes_sequences
        self._store_rows(examples, layout, network.generates_bars)
        size = limit_batch_size(batch_size, len(self.rows["train"]))
        self.span = 1
        if network.shares_work:
            self.span = min(span, max(1, size // MIN_SEQUENCES))
        self.warmup_lengths = dict.fromkeys(self.rows, network.reach - 1)
        if network.least_lead is not None:
            # Sequences under two windows long train a shorter memory, which costs validation loss.
            shortened = max(network.least_lead, 2 * network.reach - self.span)
            self.warmup_lengths["train"] = min(shortened, network.reach - 1)
        self.step_counts = {split: -(-len(rows) // size) for split, rows in self.rows.items()}

    def _store_rows(self, examples: Examples, layout: Layout, generates_bars: bool) -> None:
        values, segment_ids = examples.inputs.values, examples.inputs.panel.segment_ids
        self.rows = {"train": examples.train_rows, "val": examples.val_rows}
        labels = {split: np.full_like(examples.labels, np.nan) for split in self.rows}
        for split, rows in self.rows.items():
            labels[split][rows] = examples.labels[rows]
        originals: Ints = np.arange(len(values))
        dates = examples.inputs.panel.date_ids
        if layout.noisy_copies:
            rng = np.random.default_rng(self.seed)
            copies = make_noisy_copies(examples, layout.noisy_copies, layout.noise, rng)
            values = np.concatenate([values, copies.values])
            originals = np.append(originals, copies.originals)
            dates = dates[originals]
            segment_ids = np.append(segment_ids, segment_ids[-1] + 1 + copies.segment_ids)
            labels["train"] = np.concatenate([labels["train"], labels["train"][copies.originals]])
            self.rows["train"] = np.flatnonzero(np.isfinite(labels["train"][:, 0]))
        self.segment_ids, self.date_ids = segment_ids, dates
        self.segment_starts = find_segment_starts(segment_ids)
        self.dates = torch.from_numpy(dates)
        self.values = torch.from_numpy(values)
        # A copy ends at its last training row, so it takes its next bars from the original.
        self.next_rows = torch.from_numpy(originals + 1) if generates_bars else None
        self.labels = {split: torch.from_numpy(array) for split, array in labels.items()}

    def setup(self, stage: str) -> None:
        if stage == "test":
            self.labels["test"] = torch.from_numpy(self.test_split.load_labels())
        if stage in ("test", "predict"):
            return
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        if device.type == "cuda" and (
            self.values.nbytes < DEVICE_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]
        ):
            self.values, self.dates = self.values.to(device), self.dates.to(device)
            self.segment_starts = self.segment_starts.to(device)
            self.next_rows = None if self.next_rows is None else self.next_rows.to(device)
            self.labels = {split: labels.to(device) for split, labels in self.labels.items()}

    def transfer_batch_to_device(self, batch: Any, device: torch.device, loader_index: int) -> Any:
        """Lightning's search of a batch for tensors takes as long as a small layer."""
        if isinstance(batch, ForecastBatch) or batch.x.device == device:
            return batch
        return super().transfer_batch_to_device(batch, device, loader_index)

    def release_rows(self) -> None:
        """Free the rows now. A finished Trainer refers to this until cycles are collected."""
        del self.values, self.labels, self.rows, self.segment_starts

    def train_dataloader(self) -> Loader:
        return Loader(self.step_counts["train"], self._generate_training_batches)

    def val_dataloader(self) -> Loader:
        # Every rank validates on every row, so all reach the same decisions without padding.
        groups = self.plan_batches("val", np.random.default_rng(0))
        return Loader(len(groups), lambda: self._generate_batches("val", groups))

    def test_dataloader(self) -> Iterator[ForecastBatch]:
        labels = self.labels["test"]
        return (batch._replace(labels=labels[batch.rows]) for batch in self.predict_dataloader())

    def predict_dataloader(self) -> Iterator[ForecastBatch]:
        return self.test_split.generate_batches()

    def plan_batches(self, split: str, rng: np.random.Generator) -> list[Sequences]:
        """One epoch's sequences, batch by batch."""
        phases = rng.integers(self.span, size=self.segment_ids[-1] + 1)
        sequences = split_into_spans(self.rows[split], self.segment_ids, self.span, phases)
        return self._partition_sequences(split, sequences, self._order_sequences(sequences, rng))

    def _order_sequences(self, sequences: Sequences, rng: np.random.Generator) -> Ints:
        return rng.permutation(sequences.size)

    def _partition_sequences(
        self, split: str, sequences: Sequences, order: Ints
    ) -> list[Sequences]:
        return [sequences.take(x) for x in np.array_split(order, self.step_counts[split])]

    def _generate_training_batches(self) -> Iterator[Batch]:
        trainer = self.trainer
        epoch, rank, world_size = (
            (trainer.current_epoch, trainer.global_rank, trainer.world_size)
            if trainer
            else (0, 0, 1)
        )
        # The order depends on seed and epoch alone: ranks agree, and a resumed run repeats it.
        groups = self.plan_batches("train", np.random.default_rng([self.seed, epoch]))
        shards = [group.take(slice(rank % group.size, None, world_size)) for group in groups]
        yield from self._generate_batches("train", shards)

    def _generate_batches(self, split: str, groups: list[Sequences]) -> Iterator[Batch]:
        if self.prefers_fixed_shapes and self.can_pad_batches:
            return self._generate_padded_batches(split, groups)
        return (self._gather_batch(split, group) for group in groups)

    def _generate_padded_batches(self, split: str, groups: list[Sequences]) -> Iterator[Batch]:
        """Batches of one shape, for a CUDA graph. One gather serves many, to save kernel launches.

        A batch is padded with repeats of its own sequences, without their labels.
        """
        sizes = np.array([group.size for group in groups])[:, None]
        size = int(sizes.max())
        sequences = Sequences(*map(np.concatenate, zip(*groups, strict=True)))
        indices = sizes.cumsum(axis=0) - sizes + np.arange(size) % sizes  # [steps, B]
        is_padding = np.arange(size) >= sizes
        bar_count = size * sequences.first[0].size * (self.warmup_lengths[split] + self.span)
        step_count = max(1, FLOATS_PER_GATHER // (bar_count * self.values.shape[1]))
        for start in range(0, len(groups), step_count):
            steps = slice(start, start + step_count)
            gathered = self._gather_batch(split, sequences.take(indices[steps].ravel()), self.span)
            padding = copy_to_device(is_padding[steps].ravel(), self.values.device)
            gathered.labels.masked_fill_(padding[:, None, None], torch.nan)
            fields = (repeat(None) if x is None else x.split(size) for x in gathered)
            yield from starmap(Batch, zip(*fields, strict=False))

    def _gather_batch(self, split: str, sequences: Sequences, span: int | None = None) -> Batch:
        x, rows, present = gather_inputs(
            self.values, self.segment_starts, sequences, self.warmup_lengths[split], span
        )
        labels = select_rows(self.labels[split], rows).masked_fill_(~present[..., None], torch.nan)
        dates = select_rows(self.dates, rows) if self.includes_dates else None
        batch = Batch(x, rows, present, labels, dates=dates)
        if self.next_rows is None or split != "train":
            return batch
        return batch._replace(next_bars=select_rows(self.values, self.next_rows.take(rows)))


class CompanyDataModule(WindowDataModule):
    """One sequence per company (and gap), batched with others of about its length.

    A network that shares no work takes single windows, from `layout.companies` companies at a time.
    """

    def __init__(
        self, examples: Examples, network: Network, layout: Layout, batch_size: int, seed: int
    ) -> None:
        super().__init__(examples, network, layout, batch_size, 1, seed)
        self.company_count = layout.companies
        self.sequences: dict[str, Sequences] = {}
        if not network.shares_work:
            return
        self.can_pad_batches = False  # the longest company would set the length of every batch
        for split, rows in self.rows.items():
            self.sequences[split] = split_into_spans(rows, self.segment_ids, None)
        size = int(np.clip(self.sequences["train"].size // MIN_STEPS, 1, layout.companies))
        self.step_counts = {split: -(-x.size // size) for split, x in self.sequences.items()}

    def plan_batches(self, split: str, rng: np.random.Generator) -> list[Sequences]:
        if not self.sequences:
            return super().plan_batches(split, rng)
        sequences = self.sequences[split]
        by_length = np.lexsort((rng.random(sequences.size), sequences.lengths))
        groups = self._partition_sequences(split, sequences, by_length)
        return [groups[index] for index in rng.permutation(len(groups))]

    def _order_sequences(self, sequences: Sequences, rng: np.random.Generator) -> Ints:
        pool_ids = rng.permutation(self.segment_ids[-1] + 1) // self.company_count
        order = rng.permutation(sequences.size)
        return order[np.argsort(pool_ids[self.segment_ids[sequences.first[order]]], kind="stable")]


class MarketDataModule(WindowDataModule):
    """All markets' windows on one date, side by side, as CNNpred's 3-D tensor has them.

    A network for one market takes the same windows as separate sequences, date by date.
    """

    def __init__(
        self,
        examples: Examples,
        network: Network,
        layout: Layout,
        markets: list[str],
        batch_size: int,
        seed: int,
    ) -> None:
        super().__init__(examples, network, layout, batch_size, 1, seed)
        self.sequences: dict[str, Sequences] = {}
        if network.across_markets:
            for split, rows in self.rows.items():
                self.sequences[split] = dates = group_by_date(rows, examples.inputs, markets)
                self.step_counts[split] = min(self.step_counts[split], dates.size)

    def plan_batches(self, split: str, rng: np.random.Generator) -> list[Sequences]:
        if not self.sequences:
            return super().plan_batches(split, rng)
        sequences = self.sequences[split]
        return self._partition_sequences(split, sequences, rng.permutation(sequences.size))

    def _order_sequences(self, sequences: Sequences, rng: np.random.Generator) -> Ints:
        date_order = rng.permutation(self.date_ids.max() + 1)
        return np.argsort(date_order[self.date_ids[sequences.first]], kind="stable")


def make_data_module(
    examples: Examples,
    network: Network,
    markets: list[str],
    batch_size: int,
    span: int,
    seed: int,
    window_type: type[WindowDataModule] = WindowDataModule,
) -> WindowDataModule:
    """The DataModule of `examples.batches`. Across markets, a window holds every market."""
    layout = build_from_settings(Layout, "data.batches", examples.batches)
    if network.across_markets and (layout.layout == "companies" or layout.noisy_copies):
        raise TickercastError(
            f"{type(network).__name__} takes all tickers of a date side by side, so it cannot use "
            "data.batches.layout=companies or data.batches.noisy_copies. "
            "Set data.batches.layout=markets and data.batches.noisy_copies=0."
        )
    if network.across_markets or layout.layout == "markets":
        return MarketDataModule(examples, network, layout, markets, batch_size, seed)
    if layout.layout == "companies":
        return CompanyDataModule(examples, network, layout, batch_size, seed)
    return window_type(examples, network, layout, batch_size, span, seed)
