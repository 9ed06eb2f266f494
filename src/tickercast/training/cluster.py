"""This process's rank among those that srun or torchrun started together."""

import os
from pathlib import Path
lazy import multiprocessing
lazy import threading

SLURM_SHELL_JOB_NAMES = ("bash", "interactive")


def get_world_size() -> int:
    """1 unless a launcher started several processes to train one model."""
    if _is_under_torchrun():
        return int(os.environ.get("WORLD_SIZE", 1))
    return 1 if _is_in_slurm_shell() else int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def get_rank() -> int:
    """Rank 0 writes the run directory. The others only help to train."""
    return (
        int(os.environ["RANK" if _is_under_torchrun() else "SLURM_PROCID"])
        if get_world_size() > 1
        else 0
    )


def exit_with_parent() -> None:
    """In a multiprocessing child: exit as soon as the parent has, however that was killed."""

    def wait_for_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


def _is_in_slurm_shell() -> bool:
    """Whether the Slurm task is an interactive shell, whose commands run once and not per task."""
    if not (
        "SLURM_PTY_PORT" in os.environ or os.environ.get("SLURM_JOB_NAME") in SLURM_SHELL_JOB_NAMES
    ):
        return False
    # An srun typed in that shell inherits both variables, but its tasks have no terminal.
    try:
        return Path(f"/proc/{os.environ['SLURM_TASK_PID']}/fd/0").readlink().match("/dev/pts/*")
    except KeyError, OSError:
        return True


def _is_under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ
