"""Write the run directories in format_1/ from synthetic prices: python tests/runs/make_format_1.py

Run it with the released commit c018c7e installed, under Python 3.11. The directories represent
users' stored runs: when a change breaks them, fix the change. Existing directories are skipped.
"""

import shutil
from contextlib import chdir
from pathlib import Path

import tickercast

DIRECTORY = Path(__file__).parent / "format_1"
SMALL = (
    *("data=synthetic", "data.n_tickers=1", "data.n_bars=150", "data.signal=0.3", "data.window=8"),
    *("trainer.max_epochs=2", "trainer.accelerator=cpu", "report=false", "backtest=none"),
)
RUNS = {
    "network": ("model=gru", "model.hidden_size=4"),
    "generative": (
        "model=gan",
        "model.hidden_size=4",
        "model.generator_sizes=[4]",
        "model.discriminator_sizes=[4]",
    ),
    "lightgbm": ("model=lightgbm", "model.trees=5", "model.leaves=4"),
    "arrays": ("model=linear", "target=bands"),
    "forest": ("model=random_forest", "model.trees=3", "model.min_leaf=10"),
    "neighbours": ("model=knn", "model.neighbours=5", "features=closes"),
    "parameters": ("model=arima",),
    "ensemble": ("model=ensemble", "model@model.members.a=garch"),
    "ensemble_of_runs": ("model=ensemble", "model.runs=[network,parameters]"),
    "transforms": (
        *("model=linear", "features=closes", "features.transforms.impute=regression"),
        *("features.transforms.clip_iqr=3", "features.transforms.splines=3"),
        *("features.transforms.scale=robust", "features.transforms.pca=2"),
    ),
    "lstm": ("model=lstm", "model.hidden_size=4", "model.num_layers=2", "target=volatility"),
    "mlp": ("model=mlp", "model.hidden_size=4", "target=direction", "target.balance=true"),
    "cnn_lstm": ("model=cnn_lstm", "model.hidden_size=4", "model.filters=4", "target=open"),
    "cnnpred2d": ("model=cnnpred2d", "model.hidden_size=2", "data.window=20"),
    "cnnpred3d": ("model=cnnpred3d", "model.hidden_size=2", "data.window=20", "data.n_tickers=2"),
    "neural_ode": ("model=neural_ode", "model.hidden_size=2"),
    "neural_ode_markets": (
        *("model=neural_ode", "model.hidden_size=2", "model.all_markets=true", "model.image=true"),
        "data.n_tickers=2",
    ),
    "ode_vae": (
        *("model=ode_vae", "model.hidden_size=4", "model.latent_size=2", "model.dynamics_size=4"),
        "target=bands",
    ),
    "pca_dnn": ("model=pca_dnn", "model.hidden_size=4", "model.later_sizes=[3]"),
    "transformer": (
        *("model=transformer", "model.hidden_size=4", "model.feed_forward_size=4"),
        *("target=rank", "data.n_tickers=3"),
    ),
    "two_branch_lstm": (
        *("model=two_branch_lstm", "model.hidden_size=4", "model.scales=[1,2]"),
        *("model.indicator_size=2", "model.dense_size=4"),
    ),
    "mixture": (
        *("model=gru", "model.hidden_size=4", "model.mixture=2", "target=bands"),
        "target.auxiliary=[volatility]",
    ),
    "garch": ("model=garch", "backtest=long_flat"),
    "sarimax": ("model=sarimax", "model.regressors=[activity]", "model.seasonal_p=1"),
    "forest_classes": ("model=random_forest", "model.trees=3", "model.min_leaf=5", "target=bands"),
    "walk_forward": (
        *("model=linear", "features=closes", "split=walk_forward", "split.every=20"),
        *("features.transforms.impute=median", "features.transforms.signed_log=true"),
        *("features.transforms.bins=3", "features.transforms.scale=minmax"),
    ),
    # move_110 is missing in the validation rows, so the imputer's regressions affect forecasts.
    "imputed": (
        *("model=linear", "model.alpha=1", "features=closes", "features.transforms.scale=none"),
        *("+features.columns.moves.periods=[10,60,110]", "features.transforms.impute=regression"),
    ),
}

if __name__ == "__main__":
    DIRECTORY.mkdir(exist_ok=True)
    with chdir(DIRECTORY):  # so that no path of this machine is recorded
        for name, overrides in RUNS.items():
            if Path(name).exists():
                continue
            tickercast.train(*SMALL, *overrides, folder=name)
            Path(name, ".lock").unlink(missing_ok=True)
            for checkpoints in list(Path(name).rglob("checkpoints")):  # only for resuming
                shutil.rmtree(checkpoints)
