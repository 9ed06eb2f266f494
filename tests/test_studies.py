"""The studies' experiments, the search presets, and the script that tabulates the studies."""

import runpy
from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from support import compose_settings

from tickercast.cli.space import build_search_space
from tickercast.config.settings import build_from_settings
from tickercast.datamodules.splits import make_folds
from tickercast.features.feature_set import FeatureSet
from tickercast.folds.dataset import ForecastDataset, load_data, make_targets
from tickercast.folds.run_config import RunConfig
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.networks.base import InputShape
from tickercast.pipeline.model_factory import make_model
from tickercast.studies.config import StudyConfig
from tickercast.sweeps.search import Search
from tickercast.training.neural_model import NeuralModel

ROOT = Path(__file__).parents[1]
CONF = ROOT / "conf"
BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "studies.py"))
MODELS = sorted(path.stem for path in CONF.glob("model/*.yaml"))
PUBLISHED = sorted(
    (study, path.stem)
    for study in BENCHMARK["STUDIES"]
    for path in CONF.glob(f"study/{study}/*.yaml")
)
STUDY_PRESETS = sorted(
    (study, path.stem)
    for study in BENCHMARK["STUDIES"]
    for path in CONF.glob(f"search/{study}*.yaml")
)


def build_components(settings):
    """The model's name, once its keys, its layers and the features have been accepted."""
    FeatureSet(settings["features"]["columns"])
    model = make_model(settings["model"], make_targets(settings["target"]))
    if isinstance(model, NeuralModel):
        build_from_settings(
            model.network_type, "model", model.layers, InputShape(9, settings["data"]["window"], 5)
        )
    return settings["model"]["name"]


def sample_config(*overrides):
    """The config of a search's first trial."""
    search = build_from_settings(Search, "search", compose_settings(*overrides)["search"])
    ranges = OverridesParser.create().parse_overrides([f"{k}={v}" for k, v in search.space.items()])
    choice = search.ask(
        build_search_space([override for override in ranges if override.is_sweep_override()]), []
    )
    return compose_settings(*overrides, *(f"{key}={value}" for key, value in choice.items()))


@pytest.mark.parametrize("model", MODELS)
def test_every_model_has_a_search_preset(model):
    assert build_components(sample_config(f"search={model}")) == model


@pytest.mark.parametrize(("study", "preset"), STUDY_PRESETS)
def test_a_studys_own_ranges_give_one_of_its_models(study, preset):
    assert (
        study,
        build_components(sample_config(f"experiment={study}", f"search={preset}")),
    ) in PUBLISHED


def test_a_run_of_the_company_study_overrules_its_chosen_one():
    settings = compose_settings("experiment=company_gru", "+study/company_gru/run=run2")
    assert (settings["model"]["lr"], settings["model"]["l2"]) == (0.01, 0.005)
    assert settings["model"]["hidden_size"] == 128
    assert settings["data"]["batches"]["companies"] == 300
    assert settings["trainer"]["max_epochs"] == 40


@pytest.mark.parametrize(("study", "model"), PUBLISHED)
def test_an_experiment_gives_a_model_its_published_settings(study, model):
    settings = compose_settings(f"experiment={study}", f"model={model}")
    assert build_components(settings) == model
    assert settings["model"] != compose_settings(f"model={model}")["model"]


def test_one_model_has_other_settings_in_each_study():
    sizes = {
        study: compose_settings(f"experiment={study}", "model=lstm")["model"]["hidden_size"]
        for study in ("two_branch", "arima_to_transformer", "cnnpred")
    }
    assert sizes == {"two_branch": 60, "arima_to_transformer": 2048, "cnnpred": 64}


def test_the_target_is_the_one_that_the_model_had():
    def get_target(study, model):
        return compose_settings(f"experiment={study}", f"model={model}")["target"]

    assert (
        get_target("cnnpred", "gan")["name"] == get_target("cnnpred", "gru")["name"] == "direction"
    )
    assert get_target("cnnpred", "ode_vae")["name"] == "return"
    assert get_target("return_bands", "linear")["edges"] == [0]
    assert get_target("return_bands", "knn")["edges"] == [-0.01, 0, 0.01]


def test_the_command_line_wins():
    overrides = ("target=volatility", "model.lr=0.5", "trainer.max_epochs=7")
    settings = compose_settings("experiment=cnnpred", "model=cnn_lstm", *overrides)
    assert settings["target"] == compose_settings("target=volatility")["target"]
    assert (settings["model"]["lr"], settings["model"]["states"]) == (0.5, 60)
    assert settings["trainer"]["max_epochs"] == 7


@pytest.mark.parametrize(
    ("study", "model", "directory", "days"),
    [
        ("two_branch", "lstm", "yahoo", 1358),
        ("arima_to_transformer", "lstm", "yahoo", 528),
        ("cnnpred", "cnn_lstm", "cnnpred", 5 * 397),
        ("cnnpred", "arima", "cnnpred", 199),
    ],
)
def test_the_test_days_are_the_studys(real_data, study, model, directory, days):
    settings = compose_settings(
        f"experiment={study}", f"model={model}", f"data.path='{real_data / directory}'"
    )
    dataset = ForecastDataset(RunConfig.from_dict(settings), load_data(settings["data"]))
    [fold] = make_folds(settings["split"], dataset.panel, dataset.usable)
    assert len(dataset.find_labelled_rows(fold, "test")) == days


def test_a_table_row_has_the_mean_spread_and_gap_to_the_baseline():
    method = BENCHMARK["Method"]("GRU", "", BENCHMARK["RMSE"], {"DJI": "9"}, None, None)
    by_seed = [
        {
            "verdict": {"result": result},
            "by_ticker": {
                "DJI": {
                    "model": {"price_rmse": rmse},
                    "baselines": {"no_change": {"price_rmse": 4}},
                }
            },
        }
        for rmse, result in [(4, "no_evidence"), (5, "worse"), (6, "worse")]
    ]
    assert BENCHMARK["format_leak_free_cells"](method, by_seed) == {
        "GRU, DJI": {
            "Leak-free": "5.00 ± 1.00 (+25.0%)",
            "Naive": "4.00",
            "Verdicts": "2 `worse`, 1 `no_evidence`",
        }
    }


def test_the_benchmark_keeps_the_cells_that_it_does_not_measure():
    page = (ROOT / "docs" / "studies.md").read_text(encoding="utf-8")
    for study in BENCHMARK["STUDIES"]:
        assert BENCHMARK["update_page"](page, study, {}, {}) == page
    old_cell = BENCHMARK["read_tables"](page, "two_branch")["Model"]["Basic LSTM"]["Leak-free"]
    updated = BENCHMARK["update_page"](page, "two_branch", {"Basic LSTM": {"Leak-free": "9"}}, {})
    assert updated == page.replace(old_cell, "9") != page


def test_the_benchmark_gives_published_methods_only_overrides_that_they_take():
    for name, study in BENCHMARK["STUDIES"].items():
        for method in (m for m in study.methods if m.as_published):
            setup = method.as_published
            overrides = f"experiment={name} {method.overrides} {setup.overrides} {setup.reduced}"
            overrides = ["protocol=as_published", *overrides.split()]
            StudyConfig.from_settings(compose_settings(*overrides), overrides)


def test_the_benchmark_trains_only_what_is_missing(tmp_path):
    bars = generate_synthetic_panel(1, 400).frame[["date", "close"]]
    bars.to_csv(tmp_path / "prices.csv", index=False)
    settings = compose_settings(
        "model=arima", f"data.path='{tmp_path / 'prices.csv'}'", "report=false"
    )
    runs = tmp_path / "runs"
    first = BENCHMARK["get_or_train_metrics"](settings, runs)
    [scores] = runs.glob("*/metrics.json")
    written = scores.stat().st_mtime_ns
    assert BENCHMARK["get_or_train_metrics"](settings, runs) == first
    assert scores.stat().st_mtime_ns == written
    BENCHMARK["get_or_train_metrics"](
        settings | {"model": settings["model"] | {"drift": False}}, runs
    )
    assert len(list(runs.iterdir())) == 2


@pytest.mark.parametrize("study", BENCHMARK["STUDIES"])
def test_the_page_has_a_place_for_each_study(study):
    page = (ROOT / "docs" / "studies.md").read_text(encoding="utf-8")
    rewritten = BENCHMARK["replace_section"](page, study, "new")
    assert f"<!-- {study} -->\nnew\n<!-- end -->" in rewritten
    assert rewritten.count("<!--") == page.count("<!--")
    with pytest.raises(SystemExit, match="lacks"):
        BENCHMARK["replace_section"]("", study, "new")
