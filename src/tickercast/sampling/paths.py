"""Price paths: draw a return, complete the bar, compute its features, and draw again.

Shapes: O origins, P paths, K steps, T bars, F inputs, Z noise dimensions.
"""

import numpy as np
import torch
from scipy.special import ndtr
from xxhash import xxh3_64_intdigest

from tickercast.arrays import Floats, Ints
from tickercast.errors import TickercastError, format_list
from tickercast.features.feature_set import compute_columns
from tickercast.folds.dataset import ForecastDataset
from tickercast.folds.fitted_fold import FittedFold
from tickercast.market import measures
from tickercast.market.panel import Panel
from tickercast.modules.sampler import Sampler
from tickercast.sampling.generative_runs import get_sampler
from tickercast.sampling.simulated_bars import SimulatedBars

BARS_PER_BATCH = 2**17


class PathGenerator:
    """For a fold whose config passes `find_sampling_obstacle`."""

    def __init__(self, dataset: ForecastDataset, fitted: FittedFold) -> None:
        self._panel, self._fitted, self._sampler = dataset.panel, fitted, get_sampler(fitted)
        self._inputs = dataset.get_inputs(fitted.preprocessor).values
        self._feature_names = dataset.feature_names
        features = dataset.features.features
        self._features = {name: each for name, each in features.items() if not each.cross_sectional}
        self._bar_count = max(
            measures.HISTORY, *(each.history for each in self._features.values()), 1
        )
        # What one ticker's simulated bars do not determine.
        self.unknown_inputs = [
            *(n for n in features if n not in self._features),
            *self._panel.extras,
        ]

    def describe_unknown_inputs(self) -> list[str]:
        names = format_list(self.unknown_inputs)
        text = f"After the first step these inputs are unknown, and are imputed: {names}."
        return [text] if names else []

    def generate_closes(self, origins: Ints, path_count: int, step_count: int, seed: int) -> Floats:
        """The closes [O, P, K] of paths that start after the panel's rows `origins`."""
        rows, paths = np.repeat(origins, path_count), np.tile(np.arange(path_count), len(origins))
        max_length = max(self._bar_count, self._fitted.model.history)
        lengths = np.minimum(self._panel.position[rows] + 1, max_length)
        closes = np.empty((len(rows), step_count))
        for length in np.unique(lengths):
            indices = np.flatnonzero(lengths == length)
            batch_size = max(1, BARS_PER_BATCH // max(max_length, step_count))
            for batch in np.split(indices, range(batch_size, len(indices), batch_size)):
                noise = self._draw_noise(rows[batch], paths[batch], step_count, seed)
                closes[batch] = self._simulate_batch(rows[batch], noise)
        return closes.reshape(len(origins), path_count, step_count)

    def _draw_noise(self, rows: Ints, paths: Ints, step_count: int, seed: int) -> Floats:
        """[P, K, Z + 1]. Each path has its own stream, so it does not depend on the others."""
        shape = step_count, self._sampler.network.noise.shape[-1] + 1
        return np.stack(
            [
                create_generator(self._panel, row, seed, path).standard_normal(shape)
                for row, path in zip(rows, paths, strict=True)
            ]
        )

    def _simulate_batch(self, origins: Ints, noise: Floats) -> Floats:
        path_count, step_count, _ = noise.shape
        max_length = self._fitted.model.history
        length = min(max_length, int(self._panel.position[origins].min()) + 1)
        x = self._inputs[origins[:, None] + np.arange(1 - length, 1)]
        volatility = measures.compute_trailing_volatility(self._panel)[origins]
        bars = SimulatedBars(self._panel, origins, self._bar_count, step_count)
        closes = np.empty((path_count, step_count))
        for step in range(step_count):
            if step:
                panel = bars.build_panel()
                volatility = measures.compute_trailing_volatility(panel)[panel.last_rows]
                x = np.concatenate([x, self._compute_inputs(panel)[:, None]], 1)[:, -max_length:]
            moves = self._draw_moves(x, noise[:, step, 1:])
            try:
                with np.errstate(over="raise", under="raise"):
                    uniforms = ndtr(noise[:, step, 0])
                    closes[:, step] = bars.append_bar(step, moves, volatility, uniforms)
            except FloatingPointError:
                raise TickercastError(
                    f"A path diverged at step {step + 1}: the model's own draws raised its "
                    "volatility without limit. Give fewer steps=, or train the model longer."
                ) from None
        return closes

    @torch.inference_mode()
    def _draw_moves(self, x: Floats, noise: Floats) -> Floats:
        """Returns [P] in trailing volatilities, after inputs [P, T, F]."""
        states = encode_inputs(self._sampler, x, 1)[:, 0]
        draws = self._sampler.network.generate_outcomes(
            states, torch.from_numpy(noise[:, None]).to(states)
        )
        return draws[:, 0].cpu().double().numpy()

    def _compute_inputs(self, panel: Panel) -> Floats:
        """The inputs [P, F] of each path's last bar."""
        columns = compute_columns(self._features, panel)
        features = np.full((len(panel.tickers), len(self._feature_names)), np.nan, np.float32)
        for index, name in enumerate(self._feature_names):
            if name in columns:
                features[:, index] = columns[name][panel.last_rows]
        return self._fitted.preprocessor.apply(features)


def encode_inputs(sampler: Sampler, x: Floats, state_count: int) -> torch.Tensor:
    """The hidden states [B, S, H] of the last `state_count` bars of inputs [B, T, F]."""
    device = sampler.network.noise.device
    present = torch.ones(len(x), state_count, dtype=torch.bool, device=device)
    return sampler.eval()(torch.tensor(x, device=device), present)


def create_generator(panel: Panel, row: int, *keys: int) -> np.random.Generator:
    """A stream determined by the ticker and date of `row`, and by `keys`."""
    origin = f"{panel.tickers[panel.ticker_ids[row]]} {panel.dates[row]}"
    return np.random.default_rng([xxh3_64_intdigest(origin.encode()), *keys])
