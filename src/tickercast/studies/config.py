"""Choosing a published method, and refusing the overrides that it would ignore."""

from collections.abc import Sequence
from dataclasses import dataclass

from tickercast.config.composing import get_override_key, parse_override_value
from tickercast.config.keys import MODEL_INPUT_KEYS
from tickercast.config.settings import Settings, is_under, omit_keys
from tickercast.errors import TickercastError, format_list
from tickercast.folds.run_config import RunConfig
from tickercast.studies import arima_to_transformer, cnnpred, company_gru, return_bands, two_branch
from tickercast.studies.base import Method
from tickercast.studies.fitting import TRAINER_KEYS

STUDIES = {
    "return_bands": return_bands.METHODS,
    "company_gru": company_gru.METHODS,
    "cnnpred": cnnpred.METHODS,
    "two_branch": two_branch.METHODS,
    "arima_to_transformer": arima_to_transformer.METHODS,
}
COMMON_KEYS = (
    *("protocol", "experiment", "model", "seed", "report"),
    *(f"trainer.{key}" for key in TRAINER_KEYS),
)
IMPLIED_OVERRIDES = ("backtest=none", "trainer.devices=1")  # true of every published method
REFUSAL_REASONS = {
    ("backtest", "scoring"): "its forecasts are leaky, so they get no verdict or backtest",
    ("resume", "retrain", "init_from"): "it is leaky, so it neither stores a model nor loads one",
    ("search",): "it is leaky, so it has no validation score to choose by",
}


@dataclass(frozen=True)
class StudyConfig:
    study: str
    method: Method
    run: RunConfig
    overrides: tuple[str, ...]

    @classmethod
    def from_settings(cls, settings: Settings, overrides: Sequence[str]) -> StudyConfig:
        """`settings` were composed from `overrides`, which alone name the experiment."""
        if "protocol" not in settings:
            raise TickercastError("A study is reproduced only with protocol=as_published.")
        study, model = str(parse_override_value(overrides, "experiment")), settings["model"]["name"]
        if study not in STUDIES:
            raise TickercastError(
                f"protocol=as_published needs the experiment= of a study: {format_list(STUDIES)}."
            )
        if model not in STUDIES[study]:
            raise TickercastError(
                f"The study {study} published no protocol for model={model}. Choose one of "
                f"{format_list(STUDIES[study])}, or omit protocol=."
            )
        method = STUDIES[study][model]
        overrides = [text for text in overrides if not get_override_key(text).startswith("hydra")]
        for text in overrides:
            _check_override(text, method)
        run_config = RunConfig.from_dict(omit_keys(settings, "protocol"))
        return cls(study, method, run_config, tuple(overrides))


def _check_override(text: str, method: Method) -> None:
    key = get_override_key(text)
    is_source = is_under(key, ["data"]) and not is_under(
        key, (f"data.{k}" for k in MODEL_INPUT_KEYS)
    )
    is_read = is_source or (key in (*COMMON_KEYS, *method.keys) and not text.startswith("~"))
    if is_read or text in IMPLIED_OVERRIDES:
        return
    reason = next(
        (reason for keys, reason in REFUSAL_REASONS.items() if is_under(key, keys)),
        "the study's protocol fixes that. Beside the data, the seed and the trainer's limits, "
        f"this model takes {', '.join(method.keys) or 'no key'}",
    )
    raise TickercastError(f"protocol=as_published does not take {text}: {reason}.")
