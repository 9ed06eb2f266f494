"""Reading and writing a run directory. Nothing here runs its code or reads the environment."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import pandas as pd
import pyarrow as pa
import yaml
from filelock import FileLock, Timeout
lazy import pyarrow.parquet as pq

from tickercast.config import plugins
from tickercast.config.custom_classes import split_custom_classes
from tickercast.config.keys import LAUNCH_KEYS
from tickercast.config.settings import Settings, flatten_settings, omit_keys
from tickercast.errors import (
    PrunedError,
    TickercastError,
    UnregisteredError,
    find_resource_error,
    format_exception_line,
    format_list,
)
from tickercast.market.panel import Panel
from tickercast.market.storage import read_panel, write_panel
from tickercast.runs.checksums import compute_file_checksum, list_fold_files
from tickercast.runs.format_1 import parse_format_1_config
from tickercast.runs.leaky import check_not_leaky
from tickercast.runs.load_errors import is_parse_error, make_damage_error, make_load_error
from tickercast.runs.manifest import (
    FORMAT_VERSION,
    MANIFEST_CHECKSUM_KEY,
    check_manifest,
    compute_manifest_checksum,
)
from tickercast.runs.outputs import (
    BENCHMARK_FILE,
    FINAL_FIT,
    MANIFEST,
    POSITIONS_FILE,
    RESULT_FILES,
    OutputKind,
    check_not_data_directory,
    check_output_directory,
    get_output_kind,
)
from tickercast.storage.files import read_json, write_atomically, write_json, write_text
lazy from tickercast.market.benchmark import read_benchmark

type FoldIndex = int | str  # a scored fold, or FINAL_FIT

LIBRARIES = (
    *("tickercast", "torch", "lightning", "numpy", "pandas"),
    *("scikit-learn", "lightgbm", "statsmodels", "arch", "TA-Lib"),
)


class Run:
    """A run directory. Its status is running, finished, failed, interrupted or pruned."""

    def __init__(self, directory: str | Path) -> None:
        self.folder = Path(directory).expanduser()
        if not is_run_directory(self.folder):
            check_not_leaky(self.folder)
            raise TickercastError(
                f"{self.folder} is not a run folder: it has no {MANIFEST} from Tickercast. "
                "Give the directory that training printed last."
            )
        self.manifest: dict[str, Any] = {}
        with self.explain_load_errors():
            manifest = read_json(self.folder / MANIFEST)
        check_manifest(self.folder, manifest)
        self.manifest = manifest
        self.status: str = manifest["status"]

    @classmethod
    def create(cls, directory: Path, config: Settings) -> Run:
        refuse_to_overwrite(directory, OutputKind.RUN)
        config, config_path = omit_keys(config, *LAUNCH_KEYS), directory / "config.yaml"
        benchmark_path = (config.get("backtest") or {}).get("benchmark")
        benchmark = read_benchmark(str(benchmark_path)) if benchmark_path else None
        manifest = {
            "format_version": FORMAT_VERSION,
            "status": "running",
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": _read_versions(),
            "plugins": plugins.compute_digests(config.get("plugins")),
        }
        write_text(config_path, yaml.safe_dump(config, sort_keys=False))
        try:
            checksums = {config_path.name: compute_file_checksum(config_path)}
            write_json(directory / MANIFEST, manifest | {"checksums": checksums})
        except BaseException:
            config_path.unlink()  # without a manifest, it would be protected as a user's file
            raise
        run = cls(directory)
        if benchmark is not None:
            write_panel(benchmark, directory / BENCHMARK_FILE)
            run.record_checksums(BENCHMARK_FILE, [directory / BENCHMARK_FILE])
        return run

    @classmethod
    def open_finished(cls, directory: str | Path) -> Run:
        run = cls(directory)
        if run.status != "finished":
            raise TickercastError(
                f"The run in {run.folder} did not finish ({run.reason}). "
                f"Continue it with: tickercast train resume={run.folder}"
            )
        return run

    @property
    def is_format_1(self) -> bool:
        return self.manifest["format_version"] == 1

    @property
    def reason(self) -> str:
        """Why the run is not finished."""
        return self.manifest.get("reason") or "killed, or still running"

    @property
    def origin(self) -> str:
        """When, by what and on which data the run was trained."""
        with self.explain_load_errors():
            return (
                "Trained on {created:.10} by Tickercast {versions[tickercast]}, on {data[rows]:,} "
                "bars from {data[first_date]:.10} to {data[last_date]:.10} "
                "(fingerprint {data[fingerprint]:.8})."
            ).format(**self.manifest)

    @property
    def edited_plugins(self) -> list[str]:
        """Loaded plugin files whose code is not what the run was trained with."""
        recorded = self.manifest.get("plugins", {})
        return [
            name for name, digest in plugins.loaded.items() if recorded.get(name, digest) != digest
        ]

    @property
    def parent(self) -> dict[str, str] | None:
        """For a fine-tuned run: the dates before which its ancestors trained and were selected."""
        return self.manifest.get("parent")

    @property
    def config(self) -> dict[str, Any]:
        """The stored config without its custom classes, so that nothing can build those."""
        return self._split_config[0]

    @property
    def custom_classes(self) -> dict[str, Any]:
        """What `config` omits, by dotted key. Only for comparisons and messages."""
        return self._split_config[1]

    @property
    def flat_config(self) -> dict[str, Any]:
        """Every stored value by dotted key, for comparisons."""
        return flatten_settings(self.config) | flatten_settings(self.custom_classes)

    @cached_property
    def _split_config(self) -> tuple[dict[str, Any], dict[str, Any]]:
        with self.explain_load_errors():
            text = self.verify_file("config.yaml").read_text(encoding="utf-8")
            stored = (parse_format_1_config if self.is_format_1 else yaml.safe_load)(text)
            config, custom_classes = split_custom_classes(stored if type(stored) is dict else {})
        if not isinstance(config.get("model"), dict):
            raise make_damage_error(self.folder, "config.yaml has no model section")
        # A run stands alone, and a stored path is never read.
        if isinstance(backtest := config.get("backtest"), dict) and backtest.get("benchmark"):
            backtest["benchmark"] = str(self.verify_file(BENCHMARK_FILE))
        return config, custom_classes

    def forecasts(self) -> pd.DataFrame:
        with self.explain_load_errors():
            return pd.read_parquet(self.verify_file("forecasts.parquet"))

    def metrics(self) -> dict[str, Any]:
        with self.explain_load_errors():
            return read_json(self.verify_file("metrics.json"))

    def panel(self) -> Panel:
        """The data that the run was trained on."""
        with self.explain_load_errors():
            return read_panel(self.verify_file("panel.parquet"))

    def read_curves(self) -> pd.DataFrame:
        """A network's losses by fold and epoch; empty for other models."""
        indices = sorted(int(path.parent.name) for path in self.folder.glob("folds/*/curves.csv"))
        with self.explain_load_errors():
            folds = [
                pd.read_csv(self.verify_file(f"folds/{index}/curves.csv")).assign(fold=index)
                for index in indices
            ]
        return pd.concat(folds, ignore_index=True) if folds else pd.DataFrame()

    def verify_file(self, name: str) -> Path:
        """The path of the stored file `name`, after comparing it with its checksum, if any."""
        path, expected = self.folder / name, self._checksums.get(name)
        if expected and not path.is_file():
            raise make_damage_error(self.folder, f"{name} is missing")
        if expected and compute_file_checksum(path) != expected:
            raise make_damage_error(
                self.folder, f"{name} does not match its checksum: it was corrupted or edited"
            )
        return path

    def verify_directory(self, subdirectory: str) -> None:
        """Verify the files in `subdirectory` that a model is loaded from."""
        for name in self._checksums:
            if name.startswith(f"{subdirectory}/") and not name.endswith("/curves.csv"):
                self.verify_file(name)

    def verify_existing_files(self) -> None:
        with self.explain_load_errors():
            for name in self._checksums:
                if (self.folder / name).exists():
                    self.verify_file(name)

    @property
    def _checksums(self) -> dict[str, str]:
        """By path relative to the run directory. Format 1 has none."""
        return self.manifest.get("checksums", {})

    def record_checksums(self, prefix: str | tuple[str, ...], paths: Iterable[Path]) -> None:
        """Replace the checksums whose names start with `prefix` by those of `paths`."""
        if "checksums" not in self.manifest:  # a resumed format 1 run stays in format 1
            return
        checksums = {k: v for k, v in self._checksums.items() if not k.startswith(prefix)}
        for path in paths:
            checksums[path.relative_to(self.folder).as_posix()] = compute_file_checksum(path)
        if checksums != self._checksums:
            self.record(checksums=checksums)

    def record_fold_checksums(self, fold_index: FoldIndex, *, is_fitted: bool = True) -> None:
        """A fold that is about to be fitted has no checksums, since its files will change."""
        paths = list_fold_files(self.get_fold_directory(fold_index)) if is_fitted else []
        self.record_checksums(f"{get_fold_subdirectory(fold_index)}/", paths)

    def record_result_checksums(self) -> None:
        # The report is never read back.
        paths = [self.folder / name for name in RESULT_FILES if name != "report.html"]
        self.record_checksums(RESULT_FILES, filter(Path.exists, paths))

    def store_panel(self, panel: Panel, source: Path | None = None) -> None:
        """`source` is a file that holds `panel` already. It is hard-linked where possible."""
        path = self.folder / "panel.parquet"
        with write_atomically(path) as temporary_path:
            if source:
                with suppress(OSError):
                    temporary_path.hardlink_to(source)
            if not temporary_path.exists():
                write_panel(panel, temporary_path)
        self.record_checksums(path.name, [path])
        self.record(
            data={
                "fingerprint": panel.fingerprint,
                "rows": len(panel),
                "tickers": len(panel.tickers),
                "first_date": str(pd.Timestamp(panel.calendar[0])),
                "last_date": str(pd.Timestamp(panel.calendar[-1])),
            }
        )

    def get_fold_directory(self, fold_index: FoldIndex) -> Path:
        return self.folder / get_fold_subdirectory(fold_index)

    def record(self, **entries: Any) -> None:
        """Add to the manifest."""
        manifest = self.manifest | entries
        if "checksums" in manifest:
            manifest[MANIFEST_CHECKSUM_KEY] = compute_manifest_checksum(manifest)
        write_json(self.folder / MANIFEST, manifest)
        self.manifest, self.status = manifest, manifest["status"]

    @contextmanager
    def record_exceptions(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self.status != "finished":
                self.record_failure(error)
            raise

    def record_failure(self, error: BaseException) -> None:
        error = find_resource_error(error) or error
        status = "failed" if isinstance(error, Exception) else "interrupted"
        status = "pruned" if isinstance(error, PrunedError) else status
        if isinstance(error, TickercastError):
            reason = str(error)
        else:
            reason = f"{type(error).__name__}: {error}" if status == "failed" else status
        self.status = status
        with suppress(OSError):  # a full disk must not hide the first error
            self.record(status=status, reason=reason)

    @contextmanager
    def explain_missing_plugins(self) -> Iterator[None]:
        """Attribute an unregistered name to the plugins of the run, if they are not loaded."""
        try:
            yield
        except UnregisteredError:
            unloaded = [
                name for name in self.manifest.get("plugins", {}) if name not in plugins.loaded
            ]
            paths = ",".join(f"PATH/TO/{name}" for name in unloaded)
            if not unloaded:
                raise
            raise TickercastError(
                f"The run {self.folder} needs code from {format_list(unloaded)}, and a run never "
                f"imports code by itself. If you trust it, add plugins={paths}"
            ) from None

    @contextmanager
    def explain_load_errors(self) -> Iterator[None]:
        """Turn an exception from reading the run's files into a message with its cause."""
        try:
            with self.explain_missing_plugins():
                yield
        except TickercastError:
            raise
        except Exception as error:
            raise self._explain_load_error(error) from error

    def _explain_load_error(self, error: Exception) -> TickercastError:
        cause = format_exception_line(error)
        if resource_error := find_resource_error(error):
            return resource_error
        if self.edited_plugins:
            return TickercastError(
                f"The run {self.folder} does not open with {format_list(self.edited_plugins)} as "
                f"edited since training ({cause}). Undo the edit, or retrain."
            )
        # A finished run's files matched their checksums before they were read.
        is_verified = bool(self._checksums) and self.status == "finished"
        is_missing = isinstance(error, FileNotFoundError) and str(self.folder) in str(error)
        if not is_verified and (is_missing or is_parse_error(error)):
            return make_damage_error(self.folder, cause)
        return make_load_error(self.folder, error, self.manifest.get("versions", {}))


def get_fold_subdirectory(fold_index: FoldIndex) -> str:
    return FINAL_FIT if fold_index == FINAL_FIT else f"folds/{fold_index}"


def is_run_directory(directory: Path) -> bool:
    """True for a run with a damaged manifest too, and false for another program's manifest."""
    return (directory / MANIFEST).is_file() and (
        get_output_kind(directory) is OutputKind.RUN
        or any((directory / name).exists() for name in ("folds", "panel.parquet"))
    )


def start_run(directory: Path, config: Settings, panel: Panel | None = None) -> None:
    """Create an untrained run. Without a `panel`, training reads the data that `config` names."""
    check_not_data_directory(directory, config["data"].get("path"))
    refuse_to_overwrite(directory, OutputKind.RUN)  # before a lock file is created there
    with lock_directory(directory):
        run = Run.create(directory, config)
        if panel is not None:
            run.store_panel(panel)


def write_results(directory: Path, forecasts: pd.DataFrame, metrics: Settings) -> None:
    with write_atomically(directory / "forecasts.parquet") as temporary_path:
        # Statistics, and dictionaries of the float columns, would triple the time.
        keys = list(forecasts.select_dtypes(exclude="floating"))
        forecasts.to_parquet(
            temporary_path, index=False, use_dictionary=keys, write_statistics=False
        )
    write_json(directory / "metrics.json", metrics)


def write_positions(directory: Path, positions: pd.DataFrame | None) -> None:
    """Without a backtest, the table has no rows."""
    schema = pa.schema(
        {"date": pa.timestamp("ns"), "ticker": pa.string(), "weight": pa.float64()},
        metadata={"positions": "1"},  # a user's table may have the same name and columns
    )
    table = schema.empty_table()
    if positions is not None:
        table = pa.table({name: positions[name] for name in schema.names}, schema)
    with write_atomically(directory / POSITIONS_FILE) as temporary_path:
        pq.write_table(
            table, temporary_path, use_dictionary=["date", "ticker"], write_statistics=False
        )


def find_runs(directory: Path) -> list[Run]:
    """Every run at or below `directory`, except those inside another run."""
    directories = sorted(
        filter(is_run_directory, (path.parent for path in directory.rglob(MANIFEST)))
    )
    return [Run(run) for run in directories if not set(run.parents) & set(directories)]


def refuse_to_overwrite(directory: Path, kind: OutputKind = OutputKind.EVALUATION) -> None:
    """Raise TickercastError if writing `kind` into `directory` would lose anything.

    A run that failed before it began to fit holds nothing to lose, so another run may replace it.
    """
    if is_run_directory(directory) and (
        any(directory.glob("folds/*")) or Run(directory).status == "finished"
    ):
        raise TickercastError(
            f"{directory} already holds a run, which is never overwritten. Choose another "
            "hydra.run.dir, or continue an unfinished run with: "
            f"tickercast train resume={directory}"
        )
    check_output_directory(directory, kind)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Keep other processes from training in `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / ".lock").acquire(blocking=False)
    except Timeout:
        raise TickercastError(f"Another process is training in {directory}.") from None
    with lock:
        yield


@contextmanager
def lock_unfinished_run(run_directory: Path) -> Iterator[Run]:
    with lock_directory(Run(run_directory).folder):
        run = Run(run_directory)  # another process may have changed it before the lock was taken
        if run.status == "finished":
            raise TickercastError(f"{run_directory} is finished. To see its scores, evaluate it.")
        yield run


@cache
def _read_versions() -> dict[str, str]:
    return {"python": python_version()} | {name: version(name) for name in LIBRARIES}
