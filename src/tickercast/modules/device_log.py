"""Which GPUs this process has trained or forecast on. Reading the log needs no torch."""

_gpu_names: list[str] = []


def record_gpu(name: str) -> None:
    if name not in _gpu_names:
        _gpu_names.append(name)


def pop_device_summary() -> str:
    """The GPUs recorded since the last call, or "CPU" if there were none."""
    summary = ", ".join(_gpu_names) or "CPU"
    _gpu_names.clear()
    return summary
