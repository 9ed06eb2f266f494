"""Run what is missing of the five studies, and rewrite the tables in docs/studies.md.

    python -m benchmarks.studies DATA_DIRECTORY [--full] [--studies cnnpred two_branch]
        [--protocols as_published] [--models REGEX]

DATA_DIRECTORY holds us500/, kaggle/, cnnpred/ and yahoo/. Without --full, the settings that one
core cannot afford are reduced. No reduction was chosen by a score. The cells of models and
protocols that are not selected stay as they are.
"""

import argparse
import hashlib
import json
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from benchmarks.pages import ROOT, format_markdown_table, replace_section
from tickercast import reproduce_study
from tickercast.cli.launch import report_errors
from tickercast.config.composing import compose_config
from tickercast.folds.run_config import RunConfig
from tickercast.pipeline.train import resume_run, train
from tickercast.runs.run_directory import MANIFEST, Run
from tickercast.storage.files import read_json, write_text

SEEDS = 3
PROTOCOLS = ("as_published", "leak_free")
LEAKY_COLUMN = "As published (leaky)"
SCORE_HEADER = (
    *("Model", "Score", "Published"),
    *(LEAKY_COLUMN, "Naive there", "Leak-free", "Naive", "Verdicts"),
)
REDUCTION_HEADER = ("Reduced", "As published", "Leak-free")
type Metrics = dict[str, Any]
type Rows = dict[str, dict[str, str]]  # cells by row title and column heading


@dataclass(frozen=True)
class Score:
    title: str
    keys: tuple[str, ...]  # in metrics.json
    template: str
    baseline: str
    is_error: bool = False


ACCURACY = Score("accuracy", ("accuracy",), "{:.2%}", "volatility_only")
HITS = Score("accuracy", ("accuracy",), "{:.3f}", "train_frequency")
F1 = Score("macro / larger F1", ("macro_f1", "max_f1"), "{:.3f}", "train_frequency")
RMSE = Score("price RMSE", ("price_rmse",), "{:.2f}", "no_change", is_error=True)
ADJUSTED_MSE = Score("adjusted MSE", ("adjusted_mse",), "{:.2f}", "no_change", is_error=True)
COST = Score("validation cost", ("validation cost",), "{:,.1f}", "")


@dataclass(frozen=True)
class Setup:
    """How a method runs under one protocol."""

    overrides: str = ""  # on top of the method's
    reduced: str = ""
    seeds: int = SEEDS


@dataclass(frozen=True)
class Method:
    title: str
    overrides: str  # on top of the experiment
    score: Score
    published: str | dict[str, str]  # for all rows, or by market
    as_published: Setup | None
    leak_free: Setup | None
    is_random: bool = True


@dataclass(frozen=True)
class Study:
    directory: str
    methods: list[Method]
    leak_free_overrides: str = ""


def parse_market_scores(figures: str) -> dict[str, str]:
    markets = ("NASDAQ", "NYSE", "SP500", "RUSSELL", "DJI")
    return dict(zip(markets, figures.replace("/", " / ").split("; "), strict=True))


FULL = Setup()
SMALL_ODE = Setup(
    reduced="model.hidden_size=8 model.lags=16 model.step_size=0.5 model.adjoint=false "
    "trainer.max_epochs=3"
)
EARLY_STOPPING = Setup(reduced="model.patience=10")
SHORT_MLP = Setup(reduced="trainer.max_epochs=5 model.lr=1e-3")
SHORT_GRU = Setup(reduced="trainer.max_epochs=2")
SMALL_LSTM = Setup(reduced="model.hidden_size=128 trainer.max_epochs=20")
SMALL_TRANSFORMER = Setup(
    reduced="model.num_layers=3 model.feed_forward_size=128 trainer.max_epochs=5"
)
RANDOM_WALK = "model.p=0 model.d=1 model.q=0 split.val_start=2017-01-31"

STUDIES = {
    "return_bands": Study(
        "us500",
        [
            Method(
                "kNN",
                "model=knn",
                ACCURACY,
                "31-32%",
                Setup(seeds=1),
                Setup(reduced="model.max_rows=5000"),
            ),
            Method(
                "Logistic, up or down",
                "model=linear",
                ACCURACY,
                "51%",
                FULL,
                Setup(reduced="model.max_rows=200000"),
            ),
            Method(
                "Forest",
                "model=random_forest",
                ACCURACY,
                "33.31%",
                Setup(reduced="model.trees=10", seeds=1),
                Setup(reduced="model.trees=30 model.max_rows=50000"),
            ),
            Method(
                "MLP, one layer",
                "model=mlp model.num_layers=1 model.hidden_size=60 model.activation=relu "
                "model.dropout=0.3 model.l1=1e-9 trainer.max_epochs=4390",
                ACCURACY,
                "32.84%",
                replace(SHORT_MLP, seeds=1),
                SHORT_MLP,
            ),
            Method(
                "MLP, two layers",
                "model=mlp",
                ACCURACY,
                "33.53%",
                SHORT_MLP,
                SHORT_MLP,
            ),
        ],
        "split.val_start=2012-01-01 split.test_start=2014-01-01",
    ),
    "company_gru": Study(
        "kaggle",
        [
            Method(
                "GRU", "model=gru", RMSE, "none", SHORT_GRU, Setup(reduced="trainer.max_epochs=3")
            ),
            Method("GRU, as the study scored it", "model=gru", COST, "162.6", SHORT_GRU, None),
        ],
    ),
    "cnnpred": Study(
        "cnnpred",
        [
            Method(
                "CNNpred 2D",
                "model=cnnpred2d",
                F1,
                parse_market_scores(
                    "0.438/0.552; 0.491/0.492; 0.434/0.573; 0.497/0.691; 0.471/0.696"
                ),
                FULL,
                EARLY_STOPPING,
            ),
            Method(
                "CNNpred 3D",
                "model=cnnpred3d",
                F1,
                parse_market_scores(
                    "0.490/0.536; 0.432/0.566; 0.491/0.670; 0.489/0.521; 0.486/0.500"
                ),
                Setup(seeds=1),
                EARLY_STOPPING,
            ),
            Method(
                "Neural ODE, one market",
                "model=neural_ode",
                F1,
                parse_market_scores(
                    "0.480/0.579; 0.531/0.567; 0.542/0.622; 0.517/0.584; 0.519/0.589"
                ),
                replace(SMALL_ODE, seeds=1),
                SMALL_ODE,
            ),
            Method(
                "Neural ODE, five markets",
                "model=neural_ode model.all_markets=true",
                F1,
                parse_market_scores(
                    "0.438/0.550; 0.567/0.624; 0.541/0.556; 0.491/0.495; 0.521/0.527"
                ),
                replace(SMALL_ODE, seeds=1),
                SMALL_ODE,
            ),
            Method(
                "PCA and DNN",
                "model=pca_dnn",
                HITS,
                {"SP500": "0.559"},
                Setup(seeds=1),
                Setup(reduced="trainer.max_epochs=10"),
            ),
            Method(
                "GAN",
                "model=gan",
                HITS,
                {"SP500": "0.504"},
                Setup(reduced="trainer.max_epochs=5", seeds=1),
                Setup(
                    reduced="model.states=4 model.generator_sizes=[200,50,10] trainer.max_epochs=5"
                ),
            ),
            Method(
                "CNN-LSTM",
                "model=cnn_lstm",
                RMSE,
                parse_market_scores("854.89; 577.70; 192.79; 205.95; 2551.76"),
                Setup(reduced="data.tickers=SP500"),
                EARLY_STOPPING,
            ),
            Method(
                "ODE-VAE",
                "model=ode_vae",
                RMSE,
                parse_market_scores("2251.25; 2538.78; 815.96; 1355.90; 7455.72"),
                Setup(reduced="data.tickers=SP500", seeds=1),
                Setup(reduced="model.reconstructed=8 model.step_size=0.2 trainer.max_epochs=10"),
            ),
            Method(
                "ARIMA, searched",
                "model=arima",
                RMSE,
                {"NYSE": "none"},
                None,
                FULL,
                is_random=False,
            ),
            Method(
                "ARIMA(0,1,0), 199 days at once",
                "model=arima model.forecasts=path",
                RMSE,
                {"NYSE": "423.24"},
                FULL,
                Setup(RANDOM_WALK),
                is_random=False,
            ),
            Method(
                "ARIMA(0,1,0), refitted daily",
                "model=arima",
                RMSE,
                {"NYSE": "49.72"},
                FULL,
                Setup(f"split=walk_forward split.every=1 {RANDOM_WALK}"),
                is_random=False,
            ),
        ],
    ),
    "two_branch": Study(
        "yahoo",
        [
            Method(
                "Basic LSTM",
                "model=lstm",
                ADJUSTED_MSE,
                "20.17",
                Setup(seeds=1),
                Setup("~features.columns.sma_gaps ~features.columns.macd"),
            ),
            Method("Two-branch LSTM", "model=two_branch_lstm", ADJUSTED_MSE, "4.99", FULL, FULL),
            Method("Two-branch LSTM, our defaults", "~study", ADJUSTED_MSE, "4.99", None, FULL),
        ],
    ),
    "arima_to_transformer": Study(
        "yahoo",
        [
            Method(
                "ARIMA by two regressions", "model=arima", RMSE, "none", FULL, FULL, is_random=False
            ),
            Method("SARIMAX", "model=sarimax", RMSE, "none", FULL, FULL, is_random=False),
            Method("LSTM", "model=lstm", RMSE, "none", SMALL_LSTM, SMALL_LSTM),
            Method(
                "Transformer",
                "model=transformer",
                RMSE,
                "none",
                SMALL_TRANSFORMER,
                SMALL_TRANSFORMER,
            ),
        ],
    ),
}


def list_overrides(
    name: str, method: Method, protocol: str, data: Path, full: bool
) -> Iterator[list[str]]:
    """Yield the overrides of each seed."""
    study, setup = STUDIES[name], getattr(method, protocol)
    overrides = [
        *f"experiment={name} report=false backtest=none".split(),
        f"data.path={data / study.directory}",
        *(study.leak_free_overrides.split() if protocol == "leak_free" else ()),
        *f"{method.overrides} {setup.overrides} {'' if full else setup.reduced}".split(),
    ]
    first_seed = compose_config("train", overrides).settings["seed"]
    seed_count = max(setup.seeds, SEEDS * full) if method.is_random else 1
    for seed in range(first_seed, first_seed + seed_count):
        yield [*overrides, f"seed={seed}"]


def get_run_directory(config: dict[str, Any], runs: Path) -> Path:
    """Named by the hash of `config`, so that it is reused while the settings are the same."""
    digest = hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest()
    return runs / f"{config['model']['name']}-{config['seed']}-{digest[:8]}"


def get_or_train_metrics(config: dict[str, Any], runs: Path) -> Metrics:
    run_directory = get_run_directory(config, runs)
    if not (run_directory / MANIFEST).exists():
        train(RunConfig.from_dict(config), run_directory)
    elif Run(run_directory).status != "finished":
        resume_run(run_directory)
    return Run(run_directory).metrics()


def get_or_reproduce_metrics(overrides: list[str], runs: Path) -> Metrics:
    config = compose_config("train", overrides).settings
    metrics_path = get_run_directory(config, runs) / "metrics.json"
    if not metrics_path.exists():
        reproduce_study(*overrides, folder=metrics_path.parent)
    return read_json(metrics_path)


def format_scores(score: Score, by_seed: Sequence[Metrics]) -> str:
    """The mean and, where seeds differ, the standard deviation."""
    columns = ([scores[key] for scores in by_seed] for key in score.keys)
    return " / ".join(
        " ± ".join(map(score.template.format, [mean(v), stdev(v)] if len(set(v)) > 1 else v[:1]))
        for v in columns
    )


def list_published_figures(method: Method) -> list[tuple[str, str, str]]:
    """Each row's title, its market or "" for all rows, and its published figure."""
    if isinstance(method.published, str):
        return [(method.title, "", method.published)]
    return [(f"{method.title}, {m}", m, figure) for m, figure in method.published.items()]


def format_leak_free_cells(method: Method, by_seed: list[Metrics]) -> Rows:
    score, rows = method.score, {}
    verdicts = Counter(metrics["verdict"]["result"] for metrics in by_seed)
    verdict = ", ".join(f"{count} `{result}`" for result, count in verdicts.most_common())
    for title, market, _ in list_published_figures(method):
        tests = [m["by_ticker"][market] if market else m["test"] for m in by_seed]
        model_scores = [test["model"] for test in tests]
        naive = tests[0]["baselines"][score.baseline]
        cell = format_scores(score, model_scores)
        if score.is_error:
            key = score.keys[0]
            cell += f" ({mean(scores[key] for scores in model_scores) / naive[key] - 1:+.1%})"
        rows[title] = {
            "Leak-free": cell,
            "Naive": format_scores(score, [naive]),
            "Verdicts": verdict,
        }
        verdict = ""  # it is that of all markets together
    return rows


def format_leaky_cells(method: Method, by_seed: list[Metrics]) -> Rows:
    score, rows = method.score, {}
    for title, market, _ in list_published_figures(method):
        tests = [m["by_ticker"].get(market) if market else m["test"] for m in by_seed]
        cell, naive = "", ""
        if score is COST:
            cell = format_scores(score, [metrics["details"] for metrics in by_seed])
        elif all(tests):
            cell, naive = (format_scores(score, [t[k] for t in tests]) for k in ("model", "naive"))
        rows[title] = {LEAKY_COLUMN: cell, "Naive there": naive}
    return rows


def measure_method(
    name: str, method: Method, protocol: str, data: Path, runs: Path, full: bool
) -> tuple[Rows, Rows]:
    """The cells of `method` under `protocol`, in the table of scores and in that of reductions."""
    is_leaky, by_seed, started = protocol == "as_published", [], time.process_time()
    for overrides in list_overrides(name, method, protocol, data, full):
        if is_leaky:
            by_seed.append(get_or_reproduce_metrics(overrides, runs / "leaky" / name))
        else:
            config = compose_config("train", overrides).settings
            by_seed.append(get_or_train_metrics(config, runs / name))
        seconds = time.process_time() - started
        print(f"{method.title}, {protocol}, {overrides[-1]}: {seconds:.0f} CPU s", flush=True)
    reduced = "" if full else getattr(method, protocol).reduced
    reductions = [f"`{reduced}`"] * bool(reduced)
    reductions += ["one seed"] * (method.is_random and len(by_seed) == 1)
    reduction = {"As published" if is_leaky else "Leak-free": ", ".join(reductions)}
    scores = (format_leaky_cells if is_leaky else format_leak_free_cells)(method, by_seed)
    return scores, {method.title: reduction}


def read_tables(page: str, name: str) -> dict[str, Rows]:
    """The tables in the section `name` of `page`, by their first heading."""
    section = page.partition(f"<!-- {name} -->\n")[2].partition("<!-- end -->")[0]
    tables = {}
    for text in filter(str.strip, section.split("\n\n")):
        header, _, *rows = (
            [cell.strip() for cell in line.split("|")[1:-1]] for line in text.strip().splitlines()
        )
        tables[header[0]] = {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}
    return tables


def update_page(page: str, name: str, scores: Rows, reductions: Rows) -> str:
    """`page` with these cells in the tables of the study `name`. Its other cells are kept."""
    methods, existing = STUDIES[name].methods, read_tables(page, name)
    fixed_cells = {
        title: {"Score": method.score.title, "Published": figure}
        | ({} if method.as_published else {LEAKY_COLUMN: "-"})
        | ({} if method.leak_free else {"Leak-free": "-"})
        for method in methods
        for title, _, figure in list_published_figures(method)
    }
    tables = []
    for header, row_titles, new_rows in (
        (SCORE_HEADER, fixed_cells, scores),
        (REDUCTION_HEADER, {method.title: {} for method in methods}, reductions),
    ):
        rows = []
        for title, fixed in row_titles.items():
            cells = existing.get(header[0], {}).get(title, {}) | fixed | new_rows.get(title, {})
            if header is SCORE_HEADER and not cells.get(LEAKY_COLUMN):
                cells[LEAKY_COLUMN] = "not run"
            if any(cells.values()):
                rows.append([title, *(cells.get(heading, "") for heading in header[1:])])
        tables += [format_markdown_table(header, rows)] * bool(rows)
    return replace_section(page, name, "\n\n".join(tables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_DIRECTORY")
    parser.add_argument("--full", action="store_true", help="the published sizes and epochs")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=STUDIES)
    parser.add_argument("--protocols", nargs="+", choices=PROTOCOLS, default=PROTOCOLS)
    parser.add_argument("--models", type=re.compile, default="", help="a regex for their titles")
    parser.add_argument("--runs", type=Path, default=ROOT / "outputs" / "studies")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "studies.md")
    arguments = parser.parse_args()
    selected = [
        (name, method, protocol)
        for name in arguments.studies
        for method in STUDIES[name].methods
        for protocol in arguments.protocols
        if getattr(method, protocol) and arguments.models.search(method.title)
    ]
    if not selected:
        parser.error(f"--models {arguments.models.pattern} matches no model of these studies.")
    with report_errors():
        for name, method, protocol in selected:
            cells = measure_method(
                name, method, protocol, arguments.data.resolve(), arguments.runs, arguments.full
            )
            page = arguments.page.read_text(encoding="utf-8")
            write_text(arguments.page, update_page(page, name, *cells))


if __name__ == "__main__":
    main()
