"""Breiman's random forest, grown by scikit-learn."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt
lazy from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from tickercast.arrays import Floats, Ints
from tickercast.classical.base import CLASSICAL, get_cpu_limit
from tickercast.classical.tabular import Table, TabularModel, normalise_importances

type MaxFeatures = Annotated[int, Field(ge=1, strict=True)] | Annotated[float, Field(gt=0, le=1)]

LEAF = -1  # in place of a child's index
LEVELS_PER_COMPACTION = 4  # dropping the rows that reached a leaf costs as much as a level
# The field names are keys in stored runs. Format 1 has further fields, which are not read.
NODE = np.dtype(
    [("left_child", "<i4"), ("right_child", "<i4"), ("feature", "<i4"), ("threshold", "<f8")]
)


@CLASSICAL.register("random_forest")
@dataclass
class RandomForest(TabularModel):
    trees: PositiveInt
    max_features: MaxFeatures | Literal["sqrt"]
    min_leaf: PositiveInt
    max_depth: PositiveInt | None
    criterion: Literal["gini", "entropy"]

    def learn(self, train: Table, val: Table, seed: int) -> dict[str, Any]:
        if self.target.n_classes:
            forest = RandomForestClassifier(criterion=self.criterion)
        else:
            forest = RandomForestRegressor()
        forest.set_params(
            n_estimators=self.trees,
            max_features=self.max_features,
            min_samples_leaf=self.min_leaf,
            max_depth=self.max_depth,
            random_state=seed,
            n_jobs=get_cpu_limit(),
        ).fit(train.values, train.labels)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        nodes = [
            np.rec.fromarrays([t.children_left, t.children_right, t.feature, t.threshold], NODE)
            for t in trees
        ]
        self.arrays = {
            "nodes": np.concatenate(nodes),
            "values": np.concatenate([tree.value for tree in trees]),
            "sizes": np.array([tree.node_count for tree in trees]),
            "outputs": np.asarray(getattr(forest, "classes_", [0]), int),
            "width": np.array(len(train.names)),
        }
        return {"importance": normalise_importances(train.names, forest.feature_importances_)}

    def prepare(self) -> None:
        offsets = np.cumsum(self.arrays["sizes"])[:-1]
        nodes, values = (np.split(self.arrays[key], offsets) for key in ("nodes", "values"))
        feature_count = int(self.arrays["width"])
        self._trees = [
            DecisionTree(*pair, feature_count) for pair in zip(nodes, values, strict=True)
        ]

    def predict(self, values: Floats) -> Floats:
        if values.shape[1] != self.arrays["width"]:
            raise ValueError("The forest was fitted on other columns than those of `values`.")
        means = np.zeros((len(values), self.target.n_classes or 1))
        values = np.ascontiguousarray(values)
        with ThreadPoolExecutor(get_cpu_limit()) as pool:
            # Added in the trees' order, so that the number of threads changes nothing.
            total = sum(pool.map(lambda tree: tree.predict(values), self._trees))
        means[:, self.arrays["outputs"]] = total / len(self._trees)
        return means if self.target.n_classes else means[:, 0]


class DecisionTree:
    """A stored tree, traversed in NumPy: scikit-learn rebuilds one only from a private layout."""

    def __init__(self, nodes: Any, node_values: Floats, feature_count: int) -> None:
        indices = np.arange(len(nodes))
        self._is_leaf = nodes["left_child"] == LEAF
        # A leaf is its own child, so a row can stay there until the next compaction.
        children = np.where(self._is_leaf, indices, [nodes["left_child"], nodes["right_child"]])
        self._features: Ints = np.where(self._is_leaf, 0, nodes["feature"]).astype(np.intp)
        # Children that follow their parent rule out cycles.
        valid = self._is_leaf | ((indices < children) & (children < len(nodes))).all(axis=0)
        valid &= (self._features >= 0) & (self._features < feature_count)
        if not (len(nodes) and valid.all()):
            raise ValueError(
                f"Child or feature index out of range (node_count={len(nodes)}, {feature_count=})."
            )
        self._children = children.T.ravel()
        self._thresholds = np.ascontiguousarray(nodes["threshold"])
        self._values = node_values[:, 0]

    def predict(self, values: Floats) -> Floats:
        """The value [n, K] of the leaf that each row of `values` [n, F] reaches."""
        row_count, feature_count = values.shape
        leaves, nodes = np.zeros((2, row_count), np.intp)
        rows = np.arange(row_count)
        while len(rows):
            offsets = rows * feature_count
            for _ in range(LEVELS_PER_COMPACTION):
                compared = values.take(offsets + self._features.take(nodes))
                nodes = self._children.take(2 * nodes + (compared > self._thresholds.take(nodes)))
            leaves[rows] = nodes
            active = np.flatnonzero(~self._is_leaf.take(nodes))
            rows, nodes = rows.take(active), nodes.take(active)
        return self._values.take(leaves, axis=0)
