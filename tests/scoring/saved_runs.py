"""Finished runs for tests, made without a model."""

import numpy as np
from scoring.forecast_tables import make_table

from tickercast.market.measures import compute_log_return
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.runs.run_directory import Run, write_results
from tickercast.targets.base import make_target

PANEL = generate_synthetic_panel(20, 400, signal=0.04)
BEST = np.nan_to_num(0.2 * compute_log_return(PANEL))
RETURN = {"name": "return", "horizon": 1}


def generate_noise(seed, size=0.002):
    return size * np.random.default_rng(seed).standard_normal(len(PANEL))


def save_run(
    directory, name, forecast=None, seed=0, target=RETURN, panel=PANEL, edit=None, **model
):
    config = {
        "seed": seed,
        "target": target,
        "model": {"name": name, **model},
        "trainer": {"devices": seed + 1},
        "logger": {"name": f"run {seed}"},
    }
    run = Run.create(directory / str(len(list(directory.iterdir()))), config)
    run.store_panel(panel)
    table = make_table(panel, make_target(target), forecast)
    write_results(run.folder, edit(table) if edit else table, {})
    run.record(status="finished")
    return run
