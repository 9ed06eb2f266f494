"""python -m benchmarks.speed.workers MODULE.FUNCTION ARGUMENTS_AS_JSON RESULT_FILE"""

import json
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    task, arguments, result_file = sys.argv[1:]
    module, function = task.split(".")
    result = getattr(import_module(f"{__package__}.{module}"), function)(**json.loads(arguments))
    Path(result_file).write_text(json.dumps(result))
