"""The learning curves of every network in a run, those of an ensemble's members included."""

import pandas as pd

from tickercast.runs.run_directory import Run


def read_network_curves(run: Run) -> pd.DataFrame:
    """`Run.read_curves`, or for an ensemble its networks' curves with their `member` index."""
    directories = [path.parent for path in run.folder.glob("folds/*/members/*/curves.csv")]
    if not directories:
        return run.read_curves()
    with run.explain_load_errors():
        indices = sorted((int(path.parents[1].name), int(path.name)) for path in directories)
        tables = [
            pd.read_csv(run.verify_file(f"folds/{fold}/members/{member}/curves.csv")).assign(
                fold=fold, member=member
            )
            for fold, member in indices
        ]
    return pd.concat(tables, ignore_index=True)
