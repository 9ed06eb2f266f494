"""Sets up the server that trials are forked from. Only that server imports this module."""

import atexit
import gc
import os
from importlib import import_module

MODULES = [
    "tickercast.sweeps.trial",
    "pyarrow.parquet",
    "pyarrow.pandas_compat",
    "pandas.core.reshape.reshape",
    "pandas.io.formats.csvs",
    "omegaconf",
    "scipy.fft",
]

# PyArrow's allocator would start a thread, and Python warns of forking a process that has one.
os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
gc.disable()
# A trial's first collection would otherwise copy every page that it inherited.
os.register_at_fork(before=gc.freeze, after_in_child=gc.enable)
for name in MODULES:
    import_module(name)
# The server has nothing to save, and holds the sweep's stdout open until it has exited.
atexit.register(os._exit, 0)
