"""Fit the optional transforms with scikit-learn, and keep only the arrays that it learnt."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat
lazy from sklearn.decomposition import PCA
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.impute import IterativeImputer, SimpleImputer
lazy from sklearn.linear_model import Ridge
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import KBinsDiscretizer, MinMaxScaler, RobustScaler, StandardScaler

from tickercast.arrays import Floats
from tickercast.errors import TickercastError
from tickercast.features.standardiser import Standardiser
from tickercast.features.steps import (
    Bins,
    ConstantImputer,
    Limits,
    Projection,
    RegressionImputer,
    Scaler,
    SignedLog,
    Splines,
    Step,
)

type Components = (
    Annotated[int, Field(ge=1, strict=True)] | Annotated[float, Field(gt=0, lt=1)] | Literal["all"]
)

REGRESSION_ROWS = 20_000
REGRESSION_ROUNDS = 3


@dataclass
class Transforms:
    """The config's `features.transforms`, in the order in which they apply."""

    max_missing: Annotated[float, Field(ge=0, le=1)] | None = None
    clip_iqr: PositiveFloat | None = None
    signed_log: bool = False
    impute: Literal["mean", "median", "regression"] = "mean"
    bins: Annotated[int, Field(ge=2, le=100)] | None = None
    splines: Annotated[int, Field(ge=3, le=100)] | None = None
    scale: Literal["standard", "minmax", "robust", "none"] = "standard"
    pca: Components | None = None

    def __post_init__(self) -> None:
        if self.bins and self.splines:
            raise TickercastError(
                "features.transforms.bins and features.transforms.splines are mutually exclusive. "
                "Set one of them to null."
            )

    @property
    def only_standardise(self) -> bool:
        return self == Transforms(max_missing=self.max_missing)


def fit_steps(values: Floats, names: list[str], config: Transforms) -> tuple[list[Step], list[str]]:
    """Fit the steps of `config` in turn to shuffled training rows; also name the output columns."""
    steps: list[Step] = []

    def add_step(step: Step) -> None:
        nonlocal values
        steps.append(step)
        values = step.transform(values)

    add_step(Limits.fit(values, config.clip_iqr))
    if config.signed_log:
        add_step(SignedLog())
    if config.impute == "regression":
        add_step(_fit_regression_imputer(values))
    else:
        add_step(_fit_estimator(SimpleImputer(strategy=config.impute), values))
    if config.bins or config.splines:
        edges = [_fit_edges(column, config.bins, config.splines) for column in values.T]
        expansion = (Bins if config.bins else Splines).from_edges(edges)
        names = expansion.get_output_names(names)
        add_step(expansion)
    if config.scale == "standard":
        add_step(Standardiser.fit(values, np.arange(len(values))))
    elif config.scale != "none":
        scaler = MinMaxScaler() if config.scale == "minmax" else RobustScaler()
        add_step(_fit_estimator(scaler, values))
    if config.pca:
        add_step(_fit_pca(values, config.pca))
        names = [f"component_{index + 1}" for index in range(values.shape[1])]
    return steps, names


def convert_estimator(class_name: str, estimator: Any) -> Step:
    """The step equal to a fitted scikit-learn estimator, from its documented attributes."""
    match class_name:
        case "SimpleImputer":
            return ConstantImputer(estimator.statistics_)
        case "MinMaxScaler":
            return Scaler(estimator.data_min_, estimator.scale_)
        case "RobustScaler":
            return Scaler(estimator.center_, 1 / estimator.scale_)
        case "PCA":
            return Projection(estimator.mean_, estimator.components_)
    raise ValueError(f"{class_name} is not a transform that Tickercast stores.")


def convert_iterative_imputer(imputer: Any, low: Floats, high: Floats) -> RegressionImputer:
    """Merge each regression's StandardScaler into its Ridge coefficients."""
    count = len(imputer.imputation_sequence_)
    column_indices, intercepts = np.zeros(count, int), np.zeros(count)
    weights = np.zeros((count, len(low)))
    for index, (column, predictors, pipeline) in enumerate(imputer.imputation_sequence_):
        (_, scaler), (_, ridge) = pipeline.steps
        column_indices[index] = column
        weights[index, predictors] = ridge.coef_ / scaler.scale_
        intercepts[index] = ridge.intercept_ - weights[index, predictors] @ scaler.mean_
    fill_values = imputer.initial_imputer_.statistics_
    return RegressionImputer(fill_values, column_indices, weights, intercepts, low, high)


def _fit_estimator(estimator: Any, values: Floats) -> Step:
    return convert_estimator(type(estimator).__name__, estimator.fit(values))


def _fit_regression_imputer(values: Floats) -> RegressionImputer:
    imputer = IterativeImputer(
        make_pipeline(StandardScaler(), Ridge()),
        max_iter=REGRESSION_ROUNDS,
        skip_complete=True,
        keep_empty_features=True,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        imputer.fit(values[:REGRESSION_ROWS])
    return convert_iterative_imputer(imputer, np.nanmin(values, axis=0), np.nanmax(values, axis=0))


def _fit_edges(column: Floats, bin_count: int | None, knot_count: int | None) -> Floats:
    probabilities = np.linspace(0, 1, knot_count or 1 + (bin_count or 1))
    edges = np.unique(np.quantile(column, probabilities))
    if len(edges) < 3:
        return np.empty(0)  # one bin would erase a flag or a column of rare events
    if knot_count:
        return edges
    discretizer = KBinsDiscretizer(bin_count, encode="ordinal", quantile_method="linear")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Bins whose width")  # tied values share a bin
        return discretizer.fit(column[:, None]).bin_edges_[0]


def _fit_pca(values: Floats, components: Components) -> Step:
    max_count = min(values.shape)
    if isinstance(components, int) and components > max_count:
        raise TickercastError(
            f"features.transforms.pca={components} asks for more components than {len(values):,} "
            f"training rows of {values.shape[1]} columns have. Choose at most {max_count}, or all."
        )
    pca = PCA(max_count if components == "all" else components, svd_solver="covariance_eigh")
    with np.errstate(invalid="ignore"):  # variance ratios are 0/0 if every column is constant
        return _fit_estimator(pca, values)
