"""Running a batch of trials through a Hydra launcher, so that a lost job fails only its trial."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
lazy from unittest.mock import patch

from hydra.plugins.launcher import Launcher
lazy import submitit

from tickercast.errors import format_exception_line


def launch_batch(launcher: Launcher, jobs: Sequence[Sequence[str]], first_index: int) -> list[str]:
    """Wait until all `jobs` have ended. For each, return the cause to record if it was lost."""
    with _capture_submitit_jobs(launcher) as submitted_jobs:
        try:
            launcher.launch(jobs, initial_job_idx=first_index)
        except Exception as error:
            if not submitted_jobs:
                return [format_exception_line(error)] * len(jobs)
    # submitit's launcher raises at the first lost job, while the others are queued or running.
    for job in submitted_jobs:
        job.wait()
    causes = [f"job {job.job_id} left no result, see {job.paths.stderr}" for job in submitted_jobs]
    return causes or ["it ended early"] * len(jobs)


@contextmanager
def _capture_submitit_jobs(launcher: Launcher) -> Iterator[list[Any]]:
    """Collect the job handles, which the launcher keeps in a local variable."""
    submitted_jobs: list[Any] = []
    if "submitit" not in type(launcher).__module__:
        yield submitted_jobs
        return
    map_array = submitit.AutoExecutor.map_array

    def capture_jobs(*arguments: Any) -> list[Any]:
        submitted_jobs.extend(map_array(*arguments))
        return submitted_jobs

    with patch.object(submitit.AutoExecutor, "map_array", capture_jobs):
        yield submitted_jobs
