"""`init_from=RUN`: a new run starts from the weights and fitted transforms of a parent run.

The child stores a copy of them, so that resuming and retraining it need no parent.
"""

import re
import shutil
from pathlib import Path

import pandas as pd

from tickercast.config.settings import flatten_settings
from tickercast.datamodules.splits import Fold
from tickercast.errors import TickercastError, format_exception_line, format_list
from tickercast.folds.dataset import ForecastDataset, make_targets
from tickercast.folds.fitted_fold import FittedFold
from tickercast.folds.run_config import RunConfig
from tickercast.pipeline.model_factory import make_model
from tickercast.runs.checksums import list_fold_files
from tickercast.runs.outputs import INITIAL_MODEL
from tickercast.runs.run_directory import Run, is_run_directory

# Weights have a meaning only in the same networks, on the same features.
FIXED_KEYS = re.compile(r"features\..*|model\.(members\.\w+\.)?(name|seeds)")


def store_initial_model(run: Run, config: RunConfig) -> None:
    """Copy the newest fold of the run `config.init_from` into `run`, unless it has the copy."""
    if not config.init_from or run.parent:
        return
    path = Path(config.init_from).expanduser()
    is_copy = path.name == INITIAL_MODEL and is_run_directory(path.parent)  # as retrain= names it
    source = Run.open_finished(path.parent if is_copy else path)
    _check_same_inputs(source, config)
    subdirectory = INITIAL_MODEL if is_copy else f"folds/{source.manifest['folds'] - 1}"
    fitted = _load_fitted_fold(source, subdirectory, config)
    shutil.rmtree(run.folder / INITIAL_MODEL, ignore_errors=True)  # of a failed run here
    fitted.save(run.folder / INITIAL_MODEL)
    run.record_checksums(f"{INITIAL_MODEL}/", list_fold_files(run.folder / INITIAL_MODEL))
    # The dates before which the parent and its ancestors knew training and validation labels.
    ancestors, periods = source.parent or {}, fitted.fold.periods
    run.record(
        parent={
            key: max(str(periods[split].labels_before), ancestors.get(key, ""))
            for key, split in {"trained_before": "train", "selected_before": "holdout"}.items()
        }
    )


def load_initial_model(run: Run, dataset: ForecastDataset, folds: list[Fold]) -> FittedFold | None:
    """The copy that `run` starts from, if any, once it is known to suit `dataset` and `folds`."""
    if not (dataset.config.init_from and run.parent):
        return None
    argument = f"init_from={dataset.config.init_from}"
    test_start = next(fold.periods["test"].start for fold in folds if "test" in fold.periods)
    if pd.Timestamp(test_start) < pd.Timestamp(selected_before := run.parent["selected_before"]):
        first_date = selected_before.removesuffix("T00:00:00")
        raise TickercastError(
            f"The test period starts on {pd.Timestamp(test_start):%F}, but {argument} was trained "
            f"or selected on dates before {first_date}. Set split.test_start={first_date} or later."
        )
    fitted = _load_fitted_fold(run, INITIAL_MODEL, dataset.config)
    if differing := set(fitted.feature_names) ^ set(dataset.feature_names):
        raise TickercastError(
            f"The data does not have the columns that {argument} had: "
            f"{format_list(sorted(differing))}."
        )
    return fitted


def _check_same_inputs(parent: Run, config: RunConfig) -> None:
    expected, actual = parent.flat_config, flatten_settings(config.to_dict())
    keys = [key for key in expected | actual if FIXED_KEYS.fullmatch(key)]
    if differing := [key for key in keys if expected.get(key) != actual.get(key)]:
        raise TickercastError(
            f"init_from={config.init_from} needs that run's model and features, but these differ: "
            f"{format_list(differing)}. Omit those overrides, or set init_from=null."
        )


def _load_fitted_fold(run: Run, subdirectory: str, config: RunConfig) -> FittedFold:
    """The fold that `run` stored in `subdirectory`, loaded into the model of `config`."""
    model = make_model(config.model, make_targets(config.target))
    with run.explain_load_errors():
        run.verify_directory(subdirectory)
        try:
            return FittedFold.load(run.folder / subdirectory, model)
        except RuntimeError as error:  # torch's report of missing weights and other shapes
            detail = str(error).partition("\n")[2].strip() or format_exception_line(error)
            raise TickercastError(
                f"The weights of init_from={config.init_from} do not fit this model and target "
                f"({detail.splitlines()[0][:200]}). Omit the overrides that change the layers."
            ) from None
