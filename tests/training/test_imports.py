import subprocess
import sys

PROGRAM = """
import sys
from tickercast.training.imports import import_torchmetrics
import_torchmetrics()
print(sys.get_lazy_imports(), sys.get_lazy_imports_filter())
print("transformers" in sys.modules, "matplotlib" in sys.modules)
from torchmetrics import MeanMetric
print(type(MeanMetric().plot(MeanMetric()(2.0))[0]).__name__)
"""


def test_optional_libraries_load_only_when_a_metric_uses_them():
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert output.splitlines() == ["normal None", "False False", "Figure"]
