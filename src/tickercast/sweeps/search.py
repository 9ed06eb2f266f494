"""Choosing trials with Optuna. The study is rebuilt from the run directories for each new trial.

So there is no database that a kill could leave inconsistent with them.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState, create_trial
from pydantic import NonNegativeInt, PositiveInt

from tickercast.errors import PrunedError
from tickercast.runs.run_directory import Run, find_runs

type Space = dict[str, BaseDistribution]
type Choice = dict[str, Any]  # key -> value, one for each key of a Space
RANDOM_TRIALS = 8  # before TPE starts to use results
TRIALS_BEFORE_PRUNING = 4
EPOCHS_BEFORE_PRUNING = 2

optuna.logging.set_verbosity(optuna.logging.ERROR)


@dataclass(frozen=True)
class Search:
    """The config's `search` section."""

    sampler: Literal["tpe", "random", "grid"] = "tpe"
    trials: PositiveInt = 24
    prune: bool = True
    seed: NonNegativeInt = 0
    space: dict[str, str] = field(default_factory=dict)

    def ask(self, space: Space, earlier: list[tuple[Choice, Run]]) -> Choice:
        seed = (self.seed << 16) + len(earlier)
        study = optuna.create_study(
            sampler=optuna.samplers.RandomSampler(seed)
            if self.sampler == "random"
            else optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        )
        for choice, run in earlier:
            if run.status == "finished":
                trial = create_trial(params=choice, distributions=space, value=get_objective(run))
                study.add_trial(trial)
            elif run.status in ("pruned", "failed"):  # both mark a region to avoid
                study.add_trial(
                    create_trial(params=choice, distributions=space, state=TrialState.PRUNED)
                )
        return study.ask(space).params


def get_objective(run: Run) -> float:
    """What a search minimises. It is never a test score."""
    return run.metrics()["val"]["model"]["loss"]


def prune_if_behind(run: Run, sweep_directory: Path) -> None:
    """Raise PrunedError if the run's best epoch so far is worse than finished trials' median."""
    pruner = optuna.pruners.MedianPruner(TRIALS_BEFORE_PRUNING, EPOCHS_BEFORE_PRUNING)
    study = optuna.create_study(pruner=pruner)
    curves = run.read_curves()
    if curves.empty or curves["fold"].max() > 0:
        return
    for other in find_runs(sweep_directory):
        if (
            other.status == "finished"
            and other.config["model"]["name"] == run.config["model"]["name"]
        ):
            study.add_trial(
                create_trial(
                    value=get_objective(other), intermediate_values=_get_epoch_losses(other)
                )
            )
    trial = study.ask()
    for epoch, loss in _get_epoch_losses(run).items():
        trial.report(loss, epoch)
    if trial.should_prune():
        raise PrunedError(f"behind the median trial after {len(curves)} epochs")


def _get_epoch_losses(run: Run) -> dict[int, float]:
    first_fold = run.read_curves().query("fold == 0")
    return dict(zip(first_fold["epoch"].astype(int), first_fold["val_loss"], strict=True))
