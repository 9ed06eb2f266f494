"""Tracking a run in Weights & Biases. A failure here is reported, and training continues.

Lightning's WandbLogger is not used, since one W&B run spans several Trainers (folds, ensemble
members) or none (classical models).
"""

import hashlib
import shutil
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import pandas as pd
lazy import wandb
lazy from wandb.sdk import wandb_setup
lazy from wandb.sdk.lib.wbauth import authenticate_session

from tickercast.config.settings import Settings
from tickercast.runs.curves import read_network_curves
from tickercast.runs.run_directory import Run
from tickercast.training.logger_config import parse_logger_section

MAX_TABLE_ROWS = 2000
MAX_NAME_LENGTH, MAX_TAG_LENGTH = 128, 64  # W&B's limits
DEFAULT_PROJECT = "tickercast"
OFFLINE_MODES = ("offline", "dryrun")


class Tracker:
    """Does nothing unless the logger is wandb: curves are in the run directory in any case."""

    def __init__(self, run: Run, settings: Settings) -> None:
        self._run = run
        self._options, _ = parse_logger_section(settings)
        self._wandb_run: Any = None
        self._logged_epoch_counts: Counter[int | None] = Counter()  # by ensemble member

    def __enter__(self) -> Tracker:
        if self._options.name != "wandb":
            return self
        with _report_failure("so this run is not tracked"):
            mode = _get_user_settings().mode
            if mode == "disabled":
                print("W&B is disabled by WANDB_MODE or `wandb disabled`: this run is not tracked.")
                return self
            if not self._options.offline and mode not in OFFLINE_MODES:
                with _report_failure("so this run is logged offline"):
                    self._start_run("online")
            if self._wandb_run is None:
                self._start_run("offline")
        return self

    def __exit__(self, *error: object) -> None:
        if self._options.name != "wandb":
            return
        self.log_curves()
        if self._wandb_run is not None:
            with _report_failure(f"while closing; {self._format_sync_hint().rstrip('.')}"):
                self._wandb_run.summary["status"] = self._run.status
                self._wandb_run.finish(
                    exit_code=int(self._run.status not in ("finished", "pruned"))
                )
        # W&B calls sys.exit if its service has crashed.
        with _report_failure("while stopping its service"), suppress(SystemExit):
            wandb.teardown()  # the next run of this process reads the user's settings again

    def _start_run(self, mode: Literal["online", "offline"]) -> None:
        user_settings = _get_user_settings()
        if mode == "online" and not _has_credentials(user_settings.base_url):
            print(f"No W&B key is set, so this run is logged offline: {self._format_sync_hint()}")
            return
        directory, options = self._run.folder.resolve(), self._options
        # A resumed run logs its earlier epochs again, so that one record holds the whole trial.
        shutil.rmtree(directory / "wandb", ignore_errors=True)
        identity = f"{directory} {self._run.manifest['created']}"
        timeouts: dict[str, Any] = {
            key: options.timeout
            for key in ("init_timeout", "finish_timeout")
            if key not in user_settings.model_fields_set
        }
        name, tags = build_run_labels(self._run.config, options.overrides)
        self._wandb_run = wandb.init(
            project=options.project or user_settings.project or DEFAULT_PROJECT,
            entity=options.entity,
            group=options.group,
            name=user_settings.run_name or name,
            tags=list(dict.fromkeys([*(user_settings.run_tags or ()), *tags])),
            id=hashlib.sha256(identity.encode()).hexdigest()[:16],
            resume="allow" if mode == "online" else None,
            config=self._run.config,
            dir=directory,
            mode=mode,
            settings=wandb.Settings(
                console="off", silent=True, disable_git=True, finish_timeout_raises=True, **timeouts
            ),
        )

    def _format_sync_hint(self) -> str:
        return f"upload it later with `wandb sync {self._run.folder / 'wandb' / 'latest-run'}`."

    def log_curves(self) -> None:
        """Send the epochs that the run directory has and W&B does not."""
        if self._wandb_run is None:
            return
        with _report_failure("while logging an epoch"):
            counts, read_counts = self._logged_epoch_counts, Counter[int | None]()
            for epoch in read_network_curves(self._run).to_dict("records"):
                member = epoch.pop("member", None)
                read_counts[member] += 1
                if read_counts[member] <= counts[member]:
                    continue
                prefix = "" if member is None else f"member_{member}/"
                if prefix and not counts[member]:
                    self._wandb_run.define_metric(f"{prefix}*", step_metric=f"{prefix}epoch")
                values = {prefix + key: value for key, value in epoch.items() if pd.notna(value)}
                self._wandb_run.log(values, step=counts.total())
                counts[member] += 1

    def log_results(self, forecasts: pd.DataFrame, metrics: Settings) -> None:
        if self._wandb_run is None:
            return
        self.log_curves()
        with _report_failure("while logging the results"):
            scores = {split: metrics[split] for split in ("val", "test")}
            if trading := metrics["verdict"].get("trading"):
                scores["trading"] = trading
            self._wandb_run.summary.update(
                pd.json_normalize(scores, sep="/").to_dict("records")[0]
                | {
                    "verdict": metrics["verdict"]["result"],
                    "verdict_text": metrics["verdict"]["text"],
                }
            )
            latest = forecasts.nlargest(MAX_TABLE_ROWS, "date").astype(
                {"date": str, "target_date": str}
            )
            self._wandb_run.log({"forecasts": wandb.Table(dataframe=latest)})
            if self._options.log_model:
                artifact = wandb.Artifact(f"model-{self._wandb_run.id}", type="model")
                artifact.add_dir(str(self._run.folder / "folds"), name="folds")
                for name in ("config.yaml", "manifest.json"):
                    artifact.add_file(str(self._run.folder / name))
                self._wandb_run.log_artifact(artifact)


def build_run_labels(config: Settings, overrides: tuple[str, ...]) -> tuple[str, list[str]]:
    """A run's name and tags. A long name keeps its last overrides, which a sweep varies."""
    model, seed = config["model"]["name"], f"seed={config.get('seed', 0)}"
    description, max_length = " ".join([*overrides, seed]), MAX_NAME_LENGTH - len(model) - 1
    if len(description) > max_length:
        description = "…" + description[1 - max_length :]
    tags = [f"model={model}", f"target={config['target']['name']}", *overrides, seed]
    return f"{model} {description}", [tag[:MAX_TAG_LENGTH] for tag in tags]


def _get_user_settings() -> wandb.Settings:
    """What WANDB_* variables and `wandb offline`, `disabled` and `login --host` have set.

    `wandb.init(mode=...)` overrides them, and `wandb.setup()` would start W&B's service.
    """
    return wandb_setup.singleton().settings


def _has_credentials(host: str) -> bool:
    """Look up the credentials for `host` without a prompt or a connection."""
    return bool(
        authenticate_session(host=host, source="tickercast", prompt=False, update_session=False)
    )


@contextmanager
def _report_failure(consequence: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"wandb\.")
            yield
    except Exception as error:
        print(f"W&B failed, {consequence}: {error}", file=sys.stderr)
