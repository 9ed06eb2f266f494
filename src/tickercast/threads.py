"""Independent tasks on a second core. NumPy and Arrow release the GIL while they compute."""

import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any


def get_thread_limit() -> int:
    """Return the number of CPUs that this process may use, capped by OMP_NUM_THREADS."""
    cpu_count, limit = os.process_cpu_count() or 1, os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count, int(limit) or 1) if limit.isdigit() else cpu_count


def run_concurrently(*tasks: Callable[[], Any]) -> list[Any]:
    """Return each task's result. The calling thread runs the first, and one worker helps it.

    An exception cancels the tasks that have not started, and that of the first task takes
    precedence. The worker never outlives the call, so the caller may fork afterwards. There is only
    one, since each running task holds temporary arrays of a panel's length.
    """
    if len(tasks) < 2 or get_thread_limit() == 1:
        return [task() for task in tasks]
    # Libraries' own catch_warnings blocks may exit out of order, which would leave a filter behind.
    with warnings.catch_warnings():
        pool = ThreadPoolExecutor(1, "tickercast")
        try:
            # The context holds np.errstate.
            futures = [pool.submit(copy_context().run, task) for task in tasks[1:]]
            first, results = tasks[0](), {}
            for task, future in zip(tasks[1:], futures, strict=True):
                if future.cancel():
                    results[future] = task()
            return [first, *(results[f] if f in results else f.result() for f in futures)]
        finally:
            pool.shutdown(cancel_futures=True)
