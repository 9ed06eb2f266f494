"""Read `transforms.skops` of format 1 runs as plain data, with neither skops nor scikit-learn.

The file is a ZIP of `schema.json`, a tree of typed nodes, and the `.npy` files that it names.
"""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from zipfile import ZipFile

import numpy as np

from tickercast.features.standardiser import Standardiser
from tickercast.features.steps import Bins, Limits, SignedLog, Splines, Step
from tickercast.features.transforms import convert_estimator, convert_iterative_imputer


def read_skops_steps(path: Path) -> list[Step]:
    with ZipFile(path) as archive:
        saved_steps = _decode_node(json.loads(archive.read("schema.json")), archive)
    return [_convert_step(step) for step in saved_steps]


def _decode_node(node: dict[str, Any], archive: ZipFile) -> Any:
    """An object becomes a namespace of its attributes and `class_name`. Nothing is instantiated."""
    content = node.get("content", ())
    match node["__loader__"]:
        case "JsonNode":
            return json.loads(content)
        case "NdArrayNode" if "file" in node:
            with archive.open(node["file"]) as file:
                return np.load(file, allow_pickle=False)
        case "NdArrayNode" | "ListNode" | "TupleNode":
            return [_decode_node(item, archive) for item in content]
        case "DictNode":
            return {key: _decode_node(value, archive) for key, value in content.items()}
        case "ObjectNode":
            attributes = _decode_node(content, archive) or {}
            return SimpleNamespace(attributes, class_name=node["__class__"])
    return None  # dtypes and random states, which no step needs


def _convert_step(saved: SimpleNamespace) -> Step:
    match saved.class_name:
        case "Limits":
            return Limits(saved.low, saved.high)
        case "SignedLog":
            return SignedLog()
        case "Standardiser":
            return Standardiser(saved.mean, saved.deviation)
        case "RegressionImputer":
            return convert_iterative_imputer(saved.imputer, saved.low, saved.high)
        case "Expansion" if any(hasattr(column, "knots") for column in saved.columns):
            return Splines.from_edges([c.knots[:, 0] if c else np.empty(0) for c in saved.columns])
        case "Expansion":
            return Bins.from_edges([c.bin_edges_[0] if c else np.empty(0) for c in saved.columns])
    return convert_estimator(saved.class_name, saved)
