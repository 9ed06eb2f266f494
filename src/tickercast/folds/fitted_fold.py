"""Everything that one fold learnt, and the rows of the forecasts table that it gives."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tickercast.arrays import Ints, Mask
from tickercast.classical.integrated import IntegratedModel
from tickercast.config.settings import omit_keys
from tickercast.datamodules.examples import Inputs
from tickercast.datamodules.splits import Fold
from tickercast.errors import TickercastError, format_list
from tickercast.features.preprocessing import Preprocessor
from tickercast.folds.adaptation import (
    FollowedRows,
    load_calibrations,
    save_calibrations,
    select_pending,
)
from tickercast.folds.dataset import ForecastDataset
from tickercast.folds.fitted_horizon import FittedHorizon, measure_outcomes
from tickercast.market.measures import compute_liquidity
from tickercast.market.panel import Panel
from tickercast.model import FitOptions, Forecast, Model, fit_and_time
from tickercast.scoring.threshold import choose_threshold
from tickercast.storage.files import read_json, write_json
from tickercast.targets.annualising import fit_conversion
from tickercast.targets.base import Labels
from tickercast.targets.columns import Columns, make_baseline_columns, make_forecast_columns
from tickercast.targets.horizons import join_horizons
from tickercast.targets.volatility import Volatility

SUMMARY = "fold.json"  # written last: a fold that has it is complete
SHARED_KEYS = ("feature_names", "training", "class_shares_kept")  # of all horizons, in SUMMARY


class RowForecasts(NamedTuple):
    """The model's forecasts of `rows`, in the target's units."""

    panel: Panel
    rows: Ints
    by_horizon: list[Forecast]

    def select(self, horizon_index: int, rows: Ints) -> Forecast:
        return self.by_horizon[horizon_index].take(np.searchsorted(self.rows, rows))


@dataclass
class FittedFold:
    fold: Fold
    preprocessor: Preprocessor
    model: Model
    feature_names: list[str]  # before preprocessing
    training: dict[str, Any]  # the summary that `Model.fit` returned
    class_shares_kept: list[float] | None = None  # by balancing
    horizons: list[FittedHorizon] = field(default_factory=list)
    followed_rows: FollowedRows | None = None  # set with any calibration
    _from_fit: RowForecasts | None = None  # spares `build_scored_table` a second pass

    @classmethod
    def fit(
        cls,
        dataset: ForecastDataset,
        fold: Fold,
        model: Model,
        options: FitOptions,
        preprocessor: Preprocessor | None = None,
    ) -> FittedFold:
        """Fit transforms (unless a `preprocessor` is given), baselines, `model` and intervals."""
        threshold = dataset.config.decision_threshold
        if isinstance(threshold, float) and dataset.target.n_classes != 2:
            raise TickercastError(
                f"decision_threshold={threshold} needs two classes, as in target=direction."
            )
        examples, preprocessor = dataset.build_examples(
            fold, options.seed, model.reads_features, preprocessor
        )
        names, val_rows = dataset.feature_names if model.reads_features else [], examples.val_rows
        fitted = cls(fold, preprocessor, model, names, {})
        for view in dataset.by_horizon.values():
            rows = view.drop_unlabelled(examples.train_rows)
            horizon = FittedHorizon(view.target.fit_baselines(view.panel, view.labels, rows))
            if view.target.name == Volatility.name:
                har = view.target.baselines(view.panel, rows, horizon.baselines)["har"]
                horizon.conversion = fit_conversion(view.panel, rows, har, view.target.horizon)
            fitted.horizons.append(horizon)
        if dataset.config.target.get("balance"):
            examples, kept_fractions = examples.balance_classes(np.random.default_rng(options.seed))
            fitted.class_shares_kept = kept_fractions.tolist()
        fitted.training = {"train_rows": len(examples.train_rows)} | fit_and_time(
            model, examples, options
        )
        if not dataset.target.n_classes:
            fitted.followed_rows = FollowedRows.following(dataset, examples)
            fitted._fit_bounds(dataset, val_rows)
        elif threshold != "auto":
            for horizon in fitted.horizons:
                horizon.decision_threshold = threshold
        elif dataset.target.n_classes == 2:
            fitted._fit_thresholds(dataset, val_rows)
        return fitted

    def _fit_thresholds(self, dataset: ForecastDataset, val_rows: Ints) -> None:
        forecasts = self.forecast_rows(dataset, val_rows)
        for index, view in enumerate(dataset.by_horizon.values()):
            rows = view.drop_unlabelled(val_rows)
            self.horizons[index].decision_threshold = choose_threshold(
                forecasts.select(index, rows).values[:, 1], view.labels.actual[rows].astype(int)
            )

    def _fit_bounds(self, dataset: ForecastDataset, val_rows: Ints) -> None:
        """Calibrate on `val_rows`, then follow the outcomes up to the fold's last forecast."""
        panel, views = dataset.panel, list(dataset.by_horizon.values())
        mode = "fixed" if self._get_path_model(0) else dataset.config.calibration
        is_scored = np.zeros(len(panel), bool)
        for view in views:
            is_scored |= self._encode_splits(view, self.fold.scored_splits) >= 0
        assert self.followed_rows
        is_followed = self.followed_rows.select(dataset, self.fold)
        is_followed[val_rows] = True
        until = panel.dates[is_scored if is_scored.any() else is_followed].max()
        is_required = is_scored | (is_followed & (panel.dates <= until))
        is_required[val_rows] = True
        forecasts = self.forecast_rows(dataset, np.flatnonzero(is_required))
        for index, view in enumerate(views):
            rows = view.drop_unlabelled(val_rows)
            self.horizons[index].fit_bounds(view, rows, forecasts.select(index, rows), mode)
        self.horizons = self._follow_outcomes(dataset, is_followed, until, forecasts)
        self._from_fit = forecasts

    def _follow_outcomes(
        self,
        dataset: ForecastDataset,
        is_followed: Mask,
        until: np.datetime64,
        forecasts: RowForecasts | None = None,
    ) -> list[FittedHorizon]:
        """`self.horizons`, with calibrations that have seen the labels known by `until`."""
        views, horizons = list(dataset.by_horizon.values()), list(self.horizons)
        pending_rows = {
            index: rows
            for index, horizon in enumerate(horizons)
            if (calibration := horizon.calibration) and calibration.is_adaptive
            if len(
                rows := np.flatnonzero(
                    is_followed & select_pending(views[index], calibration, until)
                )
            )
        }
        if pending_rows and forecasts is None:
            all_rows = np.unique(np.concatenate(list(pending_rows.values())))
            forecasts = self.forecast_rows(dataset, all_rows)
        for index, rows in pending_rows.items():
            calibration = horizons[index].calibration
            assert forecasts and calibration
            outcomes = measure_outcomes(views[index], rows, forecasts.select(index, rows))
            horizons[index] = replace(horizons[index], calibration=calibration.extend(outcomes))
        return horizons

    def _find_last_update(self) -> np.datetime64 | None:
        """The date up to which every horizon's calibration is stored; None if none adapts."""
        calibrations = [h.calibration for h in self.horizons if h.calibration]
        if not (self.followed_rows and any(c.is_adaptive for c in calibrations)):
            return None
        start = np.datetime64(self.followed_rows.after, "ns")  # a final fit has no update yet
        return min(c.update_dates[-1] if len(c.update_dates) else start for c in calibrations)

    def count_pending_bars(self, dataset: ForecastDataset) -> int:
        """How many of the last bars of `dataset` the calibration has yet to forecast and follow."""
        last_update = self._find_last_update()
        if last_update is None or last_update >= dataset.panel.calendar[-1]:
            return 0
        label_bars = max(target.label_bars for target in dataset.targets)
        return label_bars + int(np.count_nonzero(dataset.panel.calendar > last_update))

    def forecast(self, inputs: Inputs, rows: Ints) -> Forecast:
        """The model's forecast at the first horizon, in the target's own units."""
        return self._restore_units(self.model.forecast(inputs, rows), inputs, inputs, rows)

    def forecast_rows(self, dataset: ForecastDataset, rows: Ints) -> RowForecasts:
        trained_on = set(self.feature_names)
        if differing := trained_on and trained_on ^ set(dataset.feature_names):
            raise TickercastError(
                "The data does not have the columns that the run had: "
                f"{format_list(sorted(differing))}."
            )
        inputs = dataset.get_inputs(self.preprocessor)
        pairs = zip(
            self.model.forecast_horizons(inputs, rows), dataset.by_horizon.values(), strict=True
        )
        forecasts = [self._restore_units(x, inputs, view.labels, rows) for x, view in pairs]
        return RowForecasts(dataset.panel, rows, forecasts)

    def _restore_units(
        self, forecast: Forecast, inputs: Inputs, units: Inputs | Labels, rows: Ints
    ) -> Forecast:
        values, spread, quantiles = forecast
        estimates = values if quantiles is None else np.column_stack([values, quantiles])
        invalid_rows = rows[~np.isfinite(estimates.reshape(len(rows), -1)).all(axis=1)]
        if len(invalid_rows):
            first = inputs.panel.frame.iloc[invalid_rows[0]]
            raise TickercastError(
                f"The model gave no number for {len(invalid_rows):,} rows, first for "
                f"{first['ticker']} on {first['date']:%F}. Check that ticker's prices, or try "
                "other model settings."
            )
        if values.ndim == 2:
            odds = values.astype(np.float64) / (self.class_shares_kept or 1.0)
            return Forecast(odds / odds.sum(axis=1, keepdims=True))
        centre, scale = units.centre[rows], units.scale[rows]
        return Forecast(
            centre + scale * values,
            scale if spread is None else scale * spread,
            None if quantiles is None else centre[:, None] + scale[:, None] * quantiles,
        )

    def build_table(self, dataset: ForecastDataset, rows: Ints) -> pd.DataFrame:
        """What is known of `rows` at their close, at every horizon."""
        rows_by_horizon = [rows] * len(self.horizons)
        tables = self._build_tables(dataset, rows_by_horizon, self.forecast_rows(dataset, rows))
        return join_horizons(tables, dataset.target.horizons)

    def _build_tables(
        self, dataset: ForecastDataset, rows_by_horizon: list[Ints], forecasts: RowForecasts
    ) -> dict[int, pd.DataFrame]:
        """By horizon. Train, evaluate and predict all end here."""
        panel, horizons, tables = dataset.panel, self.horizons, {}
        until = max(panel.dates[rows].max() for rows in rows_by_horizon if len(rows))
        if self.followed_rows and (last_update := self._find_last_update()) and last_update < until:
            is_followed = self.followed_rows.select(dataset, self.fold)
            horizons = self._follow_outcomes(dataset, is_followed, until)
        for index, (horizon, view) in enumerate(dataset.by_horizon.items()):
            if not len(rows := rows_by_horizon[index]):
                continue
            columns = {"ticker": panel.get_ticker_names(rows), "date": panel.dates[rows]}
            columns |= horizons[index].make_columns(view, rows, forecasts.select(index, rows))
            columns |= self._make_baseline_columns(dataset, index, rows)
            columns["close"] = panel["close"][rows]
            columns["scale"] = view.labels.scale[rows]
            columns["liquidity"] = compute_liquidity(panel)[rows]
            if release_date := self.model.pretrained_until:
                columns["before_release"] = panel.dates[rows] < np.datetime64(release_date)
            tables[horizon] = pd.DataFrame(columns, copy=False)
        return tables

    def _get_path_model(self, horizon_index: int) -> IntegratedModel | None:
        """The horizon's model, if it forecasts one multi-step price path."""
        model = self.model.get_horizon_model(horizon_index)
        return model if isinstance(model, IntegratedModel) and model.has_naive_paths else None

    def _make_baseline_columns(self, dataset: ForecastDataset, index: int, rows: Ints) -> Columns:
        """Beside a multi-step price path, each baseline is a path from the same bar."""
        panel, target, fitted = (
            dataset.panel,
            dataset.targets[index],
            self.horizons[index].baselines,
        )
        if target.n_classes or target.quantiles or not (model := self._get_path_model(index)):
            return make_baseline_columns(target, panel, rows, fitted)
        starts = model.find_path_starts(dataset.get_inputs(self.preprocessor), rows)
        horizon_count = 1 + (rows - starts) / target.horizon
        unseen_change = np.log(panel["close"][rows] / panel["close"][starts])
        columns: Columns = {}
        for name, change in target.baselines(panel, rows, fitted).items():
            columns |= make_forecast_columns(target, change * horizon_count - unseen_change, name)
        return columns

    def _encode_splits(self, dataset: ForecastDataset, splits: list[str]) -> Ints:
        """For each row, the index in `splits` of the one in which the fold forecasts it, or -1."""
        codes = np.full(len(dataset.panel), -1, np.int8)
        for code, split in enumerate(splits):
            if split in self.fold.periods:
                codes[dataset.find_forecast_rows(self.fold, split)] = code
        return codes

    def build_scored_table(
        self, dataset: ForecastDataset, fold_index: int, splits: list[str]
    ) -> pd.DataFrame | None:
        """The table with outcomes, for the fold's rows in `splits`; None if it has none.

        `actual` is NaN where a row has no label.
        """
        views = dataset.by_horizon
        codes = np.array([self._encode_splits(view, splits) for view in views.values()])
        if not len(all_rows := np.flatnonzero((codes >= 0).any(axis=0))):
            return None
        forecasts, self._from_fit = self._from_fit, None
        if forecasts is None or forecasts.panel is not dataset.panel:
            forecasts = self.forecast_rows(dataset, all_rows)
        else:
            dataset.release_inputs()  # the table needs the memory
        rows_by_horizon: list[Ints] = [np.flatnonzero(row_codes >= 0) for row_codes in codes]
        tables = self._build_tables(dataset, rows_by_horizon, forecasts)
        for horizon, table in tables.items():
            view, index = views[horizon], list(views).index(horizon)
            rows = rows_by_horizon[index]
            table.insert(2, "target_date", view.label_dates[rows])
            table.insert(3, "fold", fold_index)
            table.insert(4, "split", pd.array(splits, dtype=str).take(codes[index, rows]))
            table.insert(5, "actual", view.labels.actual[rows])
        return join_horizons(tables, dataset.target.horizons)

    def save(self, directory: Path) -> None:
        self.preprocessor.save(directory)
        self.model.save(directory)
        first, *others = (omit_keys(vars(horizon), "calibration") for horizon in self.horizons)
        summary = {key: getattr(self, key) for key in SHARED_KEYS} | first
        if others:
            summary["other_horizons"] = others
        if self.followed_rows:
            save_calibrations([h.calibration for h in self.horizons if h.calibration], directory)
            summary["followed_rows"] = asdict(self.followed_rows)
        write_json(directory / SUMMARY, summary | {"fold": asdict(self.fold)})

    @classmethod
    def load(cls, directory: Path, model: Model) -> FittedFold:
        saved = read_json(directory / SUMMARY)
        model.load(directory)
        fold = Fold.from_json(saved.pop("fold"))
        shared = {key: saved.pop(key) for key in SHARED_KEYS if key in saved}
        others, followed_rows = saved.pop("other_horizons", []), saved.pop("followed_rows", None)
        horizons = [FittedHorizon(**horizon) for horizon in (saved, *others)]
        fitted = cls(fold, Preprocessor.load(directory), model, **shared, horizons=horizons)
        if followed_rows:
            fitted.followed_rows = FollowedRows(**followed_rows)
            calibrations = load_calibrations(directory, len(horizons))
            for horizon, calibration in zip(horizons, calibrations, strict=True):
                horizon.calibration = calibration
        return fitted
