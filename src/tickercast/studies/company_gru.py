"""The company-sequence study: one sample of unscaled closes for each ticker."""

from collections import defaultdict
from itertools import batched

import numpy as np
from pydantic import PositiveInt
from torch import nn
from torch.utils.data import DataLoader

from tickercast.arrays import Floats
from tickercast.config.settings import Share, check_setting
from tickercast.errors import TickercastError
from tickercast.folds.run_config import RunConfig
from tickercast.market.panel import Panel
from tickercast.networks.base import InputShape
from tickercast.studies.base import Method, Outcome, build_close_outcome
from tickercast.studies.fitting import Batch, PublishedModule, build_network, to_tensor

NOISE_DEVIATION = 0.3  # in dollars
SPLIT_CYCLE = np.array(["train", "train", "train", "val", "test"])


def batch_by_length(sequences: list[Floats], batch_size: int) -> list[Batch]:
    """Inputs [B, T, 1] and labels [B], which are the sequences' last values."""
    by_length = defaultdict(list)
    for sequence in sequences:
        by_length[len(sequence)].append(sequence)
    stacks = (
        np.stack(group)
        for equal_length in by_length.values()
        for group in batched(equal_length, batch_size, strict=False)
    )
    return [(to_tensor(stack[:, :-1, None]), to_tensor(stack[:, -1])) for stack in stacks]


def run_gru(config: RunConfig, panel: Panel) -> Outcome:
    batches = config.data.batches
    batch_size = check_setting(PositiveInt, "data.batches.companies", batches["companies"])
    copy_fraction = check_setting(Share, "data.batches.noisy_copies", batches["noisy_copies"])
    closes, rng = (
        np.split(panel["close"], panel.last_rows[:-1] + 1),
        np.random.default_rng(config.seed),
    )
    ticker_ids = rng.permutation(np.flatnonzero([len(sequence) > 1 for sequence in closes]))
    if len(ticker_ids) < len(SPLIT_CYCLE):
        raise TickercastError(
            f"This study's protocol splits tickers, and needs {len(SPLIT_CYCLE)} with two bars or "
            f"more. The data has {len(ticker_ids)}."
        )
    splits = np.resize(SPLIT_CYCLE, len(ticker_ids))
    train_ids, val_ids, test_ids = (ticker_ids[splits == s] for s in ("train", "val", "test"))
    # The study adds the noise in place, so its copies are duplicates of noisy originals.
    train = [closes[i] + rng.normal(0, NOISE_DEVIATION, len(closes[i])) for i in train_ids]
    train += [train[i] for i in rng.integers(len(train), size=round(copy_fraction * len(train)))]

    network = build_network(config, InputShape(1, config.data.window, n_markets=1))
    module = PublishedModule(config, network, nn.Linear(network.width, 1))
    loader: DataLoader[Batch] = DataLoader(batch_by_length(train, batch_size), None, shuffle=True)  # type: ignore[arg-type]
    details = module.fit_batches(loader)

    # The study's cost: the sum of the batches' mean squared errors, over the sample count.
    details["training cost"] = float(sum(module.epoch_losses)) / len(train)
    details["validation cost"] = sum(
        float(np.mean((module.forecast_rows(inputs) - labels.numpy()) ** 2))
        for inputs, labels in batch_by_length([closes[i] for i in val_ids], batch_size)
    ) / len(val_ids)
    first_closes = np.array([closes[i][0] for i in test_ids])
    forecast = module.forecast_rows(first_closes[:, None, None])
    return build_close_outcome(panel, panel.last_rows[test_ids], forecast, details)


METHODS = {
    "gru": Method(
        run_gru,
        (
            "Training and test tickers share their dates and their target day.",
            "Closes are not scaled, so the most expensive tickers decide the loss.",
            "The test feeds the network only the first close of each sequence.",
        ),
        (
            *("model.hidden_size", "model.num_layers", "model.lr", "model.l1", "model.l2"),
            *("data.batches.companies", "data.batches.noisy_copies", "study/company_gru/run"),
        ),
    )
}
