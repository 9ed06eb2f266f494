import os
import threading
import warnings
from functools import partial

import numpy as np
import pytest

from tickercast.threads import get_thread_limit, run_concurrently

TIMEOUT_SECONDS = 10


@pytest.fixture(autouse=True)
def allow_two_threads(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def run_overlapping(first, second):
    """Run `second` in the worker, since `first` waits until it has started."""
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)

    def run_after_barrier(task):
        barrier.wait()
        return task()

    return run_concurrently(partial(run_after_barrier, first), partial(run_after_barrier, second))


def raise_error(error):
    raise error


def test_results_are_in_the_order_of_the_tasks():
    assert run_concurrently(*(partial(pow, 2, n) for n in range(6))) == [1, 2, 4, 8, 16, 32]


def test_the_worker_ends_with_the_call():
    caller, worker = run_overlapping(threading.current_thread, threading.current_thread)
    assert caller is threading.current_thread()
    assert not worker.is_alive()


@pytest.mark.parametrize(("value", "expected"), [("1", 1), ("0", 1), ("8", 2), ("", 2), ("x", 2)])
def test_omp_num_threads_caps_the_limit(value, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert get_thread_limit() == expected


def test_a_limit_of_one_starts_no_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    thread_count = threading.active_count()
    assert run_concurrently(threading.active_count, threading.active_count) == [thread_count] * 2


def test_exceptions_propagate_and_that_of_the_first_task_takes_precedence():
    with pytest.raises(OSError, match="worker"):
        run_overlapping(list, partial(raise_error, OSError("worker")))
    with pytest.raises(KeyboardInterrupt):
        run_overlapping(partial(raise_error, KeyboardInterrupt), partial(raise_error, OSError))


def test_the_worker_inherits_errstate_and_leaves_no_warning_filter():
    filters = list(warnings.filters)
    with np.errstate(divide="raise"):
        assert run_overlapping(list, np.geterr)[1]["divide"] == "raise"
    run_overlapping(list, partial(warnings.simplefilter, "ignore", BytesWarning))
    assert warnings.filters == filters
