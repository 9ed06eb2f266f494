"""Training: how long Tickercast takes to the best validation loss that a comparator reaches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.speed.bench import PEERS, Bench
from benchmarks.speed.inputs import prepare_arrays
from benchmarks.speed.lines import Cells, Line, format_comparison
from tickercast.storage.files import read_json, write_json

Evaluations = list[dict[str, float]]
Choice = dict[str, Any]

WIDTH, TRANSFORMER_WIDTH, MLP_BATCH = 64, 32, 2048  # Tickercast's defaults
GPU_TARGET, GPU_WORKERS, GPU_GROWTH = 3, 4, 8
GPU_CHOICES = Path(__file__).with_name("gpu_choices.json")
TUNING_SEED = 100
RECURRENT, SEQUENCE_BUDGET = ("gru", "lstm"), 12
CONVERGED_TARGETS, CONVERGENCE_BUDGET, LOSS_TOLERANCE = {"gru": 10, "lstm": 6}, 120, 1e-3
PUBLISHED_STRIDE = 12  # the published networks are too slow to score on all the rows
PUBLISHED = {
    "neural_ode": "hidden_size=64 lags=60 image=true step_size=0.05 adjoint=true",
    "ode_vae": "hidden_size=2 latent_size=2 dynamics_size=2 reconstructed=60 "
    "observation_noise=0.02 step_size=0.05",
    "gan": "hidden_size=150 states=60 generator_sizes=[2000,500,100] "
    "discriminator_sizes=[32,64,128,220] crps_weight=0",
}


def _build_choices(keys: str, *values: tuple[float, ...]) -> list[Choice]:
    return [dict(zip(keys.split(), choice, strict=True)) for choice in values]


# The first of each is used, unless --tune tries them all.
SEQUENCES = _build_choices(
    "length batch_size lr",
    (120, 32, 1e-2),
    (120, 32, 2e-2),
    (120, 16, 3e-3),
    (60, 32, 1e-2),
    (60, 64, 1e-2),
    (30, 64, 1e-2),
)
WINDOWS = _build_choices("batch_size lr", (128, 1e-2), (128, 3e-3), (64, 1e-2), (256, 1e-2))
DECAYING_LR = {"lr": 2e-2, "lr_halving_steps": 100}  # like Tickercast's lr=auto
DECAYING_SEQUENCES = [SEQUENCES[0] | DECAYING_LR]
CONVERGING_SEQUENCES = _build_choices(
    "length batch_size lr lr_halving_steps",
    (120, 32, 2e-2, 100),
    (120, 32, 1e-2, 400),
    (120, 16, 1e-2, 200),
    (60, 32, 1e-2, 200),
    (120, 32, 1e-2, 0),
)
CONVERGED_CHOICES = {"gru": CONVERGING_SEQUENCES, "lstm": CONVERGING_SEQUENCES[::-1]}
DECAYING_WINDOWS = [
    WINDOWS[0] | DECAYING_LR,
    DECAYING_LR | {"batch_size": 256, "date_effects": True},
]
TICKERCAST_CHOICES = _build_choices(
    "batch_size lr", (4096, 1e-2), (4096, 2e-2), (4096, 3e-3)
)  # for a GPU
AS_PUBLISHED = _build_choices("batch_size lr", (32, 3e-3), (32, 1e-3), (128, 3e-3), (128, 1e-3))
DRAWN_WINDOWS = [{"series": n} | choice for choice in WINDOWS[:2] for n in (4, 16)]
MLP_STEP = {"batch_size": MLP_BATCH, "lr": 1e-3}


@dataclass(frozen=True)
class Comparator:
    name: str
    task: str
    choices: list[Choice]
    budget: float  # seconds for each seed
    target: float
    arguments: dict[str, Any] = field(default_factory=dict)
    evaluation_count: int | None = 3  # evenly spaced; None trains until it has converged
    loss: str = "loss"  # or plain_loss, that of weights without averaging


def _create_loader_comparator(
    network: str, budget: float, target: float, choices: list[Choice] = WINDOWS
) -> Comparator:
    published = [f"model.{key}" for key in PUBLISHED.get(network, "").split()]
    arguments = {
        "overrides": [f"model={network}", *published],
        "row_stride": _get_scoring_stride(network),
    }
    name = "the published network on that loader" if published else "per-sample `DataLoader`"
    return Comparator(name, "loader.trace_validation_loss", choices, budget, target, arguments)


def _get_scoring_stride(network: str) -> int:
    return PUBLISHED_STRIDE if network in PUBLISHED else 1


def _list_recurrent_comparators(network: str) -> list[Comparator]:
    size = {"network": network, "width": WIDTH}
    for_darts, for_loader = {
        "gru": (DECAYING_SEQUENCES + SEQUENCES, DECAYING_WINDOWS[::-1] + WINDOWS),
        "lstm": (SEQUENCES + DECAYING_SEQUENCES, DECAYING_WINDOWS + WINDOWS),
    }[network]
    sequences = "with_darts.trace_validation_loss", for_darts, SEQUENCE_BUDGET, 2, size, 10
    return [
        Comparator("darts `RNNModel`", *sequences, "plain_loss"),
        Comparator("darts `RNNModel` with our averaging", *sequences),
        Comparator(
            "darts `BlockRNNModel`", "with_darts.trace_validation_loss", WINDOWS, 6, 2, size, 2
        ),
        Comparator(
            "neuralforecast",
            "with_neuralforecast.trace_validation_loss",
            DRAWN_WINDOWS,
            6,
            2,
            size,
            2,
        ),
        _create_loader_comparator(network, SEQUENCE_BUDGET, 10, for_loader),
    ]


COMPARATORS = {
    **{network: _list_recurrent_comparators(network) for network in RECURRENT},
    **{
        network: [_create_loader_comparator(network, 10, 4, WINDOWS + DECAYING_WINDOWS)]
        for network in ("cnn_lstm", "two_branch_lstm", "transformer", "cnnpred2d")
    },
    **{network: [_create_loader_comparator(network, 6, 2, AS_PUBLISHED)] for network in PUBLISHED},
}
MLPS = [
    Comparator(
        "neuralforecast",
        "with_neuralforecast.trace_validation_loss",
        [MLP_STEP | {"series": n} for n in (1, 2, 4, 16)],
        4,
        5,
        {"network": "mlp", "width": WIDTH},
    ),
    _create_loader_comparator("mlp", 4, 3, [MLP_STEP | {"workers": n} for n in (0, 1, 2)]),
]


DARTS_TRANSFORMER = Comparator(
    "darts `TransformerModel`",
    "with_darts.trace_validation_loss",
    WINDOWS,
    6,
    GPU_TARGET,
    {"network": "transformer", "width": TRANSFORMER_WIDTH},
    2,
)


def list_comparators(bench: Bench, network: str) -> list[Comparator]:
    """On a GPU only the peer libraries, which keeps the benchmark within ten minutes."""
    comparators = MLPS if network == "mlp" else COMPARATORS[network]
    if bench.device == "cpu":  # RNNModel is trained to convergence there
        return [comparator for comparator in comparators if "`RNNModel`" not in comparator.name]
    peers = [comparator for comparator in comparators if comparator.task.startswith(PEERS)]
    return [DARTS_TRANSFORMER] if network == "transformer" else peers


def list_lines(bench: Bench) -> Iterator[Line]:
    for network in RECURRENT if bench.device == "cpu" else ():
        names = f"`{network}`, time to their converged loss", "darts `RNNModel`"
        measure = partial(_measure_time_to_convergence, bench, network)
        yield Line(f"{network}-converged", "peers", names, measure)
    for network in COMPARATORS:
        for comparator in list_comparators(bench, network):
            names = f"`{network}`, time to their best loss", comparator.name
            yield Line(
                network, "peers", names, partial(_measure_time_to_loss, bench, network, comparator)
            )
    for comparator in list_comparators(bench, "mlp"):
        names = "`mlp`, a million targets", comparator.name
        group = "mlp" if comparator.task.startswith(PEERS) else "mlp-loader"
        yield Line(group, "peers", names, partial(_measure_throughput, bench, comparator))


def find_best_loss(evaluations: Evaluations, loss: str = "loss") -> tuple[float, float]:
    """The lowest loss, and when it was first seen. A diverged run's is stored as null."""
    return min((evaluation[loss] or math.inf, evaluation["seconds"]) for evaluation in evaluations)


def find_time_to_loss(evaluations: Evaluations, goal: float) -> float:
    return next(
        (evaluation["seconds"] for evaluation in evaluations if evaluation["loss"] <= goal),
        math.inf,
    )


def compute_seconds_per_million(evaluations: Evaluations) -> float:
    """After set-up, which is longer for the comparators."""
    seconds, steps = (evaluations[-1][key] - evaluations[0][key] for key in ("seconds", "steps"))
    return 1e6 * seconds / (steps * MLP_BATCH) if steps else math.inf


def _measure_time_to_loss(bench: Bench, network: str, comparator: Comparator) -> Cells:
    comparators = list_comparators(bench, network)
    jobs = {c.name: _run_comparator(bench, network, c) for c in comparators}
    bests = {
        c.name: [find_best_loss(evaluations, c.loss) for evaluations in jobs[c.name]["result"]]
        for c in comparators
    }
    goals = [min(seed_results)[0] for seed_results in zip(*bests.values(), strict=True)]
    losses, peer_seconds = zip(*bests[comparator.name], strict=True)
    budget = max(c.budget for c in comparators)
    job = _run_tickercast(bench, network, budget, goals, _select_tickercast_choice(bench, network))
    times = [
        find_time_to_loss(evaluations, loss)
        for evaluations, loss in zip(job["result"], losses, strict=True)
    ]
    peaks = jobs[comparator.name]["peak"], job["peak"]
    return format_comparison(peer_seconds, times, _get_target_ratio(bench, comparator), peaks)


def _measure_time_to_convergence(bench: Bench, network: str) -> Cells:
    """Each side's time is when it came within LOSS_TOLERANCE of the lowest loss that darts had."""
    comparator = Comparator(
        "darts `RNNModel`",
        "with_darts.trace_validation_loss",
        CONVERGED_CHOICES[network],
        CONVERGENCE_BUDGET,
        CONVERGED_TARGETS[network],
        {"network": network, "width": WIDTH},
        evaluation_count=None,
    )
    peer_job = _run_comparator(bench, network, comparator)
    goals = list(map(_compute_converged_goal, peer_job["result"]))
    budget = max(trace[-1]["seconds"] for trace in peer_job["result"]) / bench.scale
    jobs = peer_job, _run_tickercast(bench, network, budget, goals)
    peer_seconds, seconds = (
        list(map(find_time_to_loss, job["result"], goals, strict=True)) for job in jobs
    )
    return format_comparison(peer_seconds, seconds, comparator.target, [j["peak"] for j in jobs])


def _compute_converged_goal(evaluations: Evaluations) -> float:
    return (1 + LOSS_TOLERANCE) * find_best_loss(evaluations)[0]


def _measure_throughput(bench: Bench, comparator: Comparator) -> Cells:
    jobs = (
        _run_comparator(bench, "mlp", comparator),
        _run_tickercast(bench, "mlp", comparator.budget, [0] * bench.seeds),
    )
    peer_seconds, tickercast_seconds = (
        [compute_seconds_per_million(evaluations) for evaluations in job["result"]] for job in jobs
    )
    return format_comparison(
        peer_seconds,
        tickercast_seconds,
        _get_target_ratio(bench, comparator),
        [job["peak"] for job in jobs],
    )


def _get_target_ratio(bench: Bench, comparator: Comparator) -> float:
    return comparator.target if bench.device == "cpu" else GPU_TARGET


def _run_tickercast(
    bench: Bench, network: str, budget: float, goals: list[float], choice: Choice | None = None
) -> dict[str, Any]:
    return bench.run_cached_task(
        "ours.trace_validation_loss",
        arrays_path=prepare_arrays(bench),
        overrides=[f"model={network}", *(f"model.{k}={v}" for k, v in (choice or {}).items())],
        budget=budget * bench.scale,
        goals=goals,
        row_stride=_get_scoring_stride(network),
        device=bench.device,
    )


def _select_tickercast_choice(bench: Bench, network: str) -> Choice:
    def score_choice(choice: Choice) -> float:
        return find_best_loss(
            _run_tickercast(bench, network, SEQUENCE_BUDGET / 2, [0], choice)["result"][0]
        )[0]

    if bench.device == "cpu":
        return {}  # what users get
    return _choose_for_gpu(
        bench,
        f"{network}: Tickercast",
        [{}, *TICKERCAST_CHOICES, *_scale_batch_sizes(TICKERCAST_CHOICES)],
        score_choice,
    )


def _run_comparator(bench: Bench, network: str, comparator: Comparator) -> dict[str, Any]:
    def run_choice(choice: Choice, seeds: list[int]) -> dict[str, Any]:
        return bench.run_cached_task(
            comparator.task,
            arrays_path=prepare_arrays(bench),
            budget=comparator.budget * bench.scale,
            evaluation_count=comparator.evaluation_count,
            seeds=seeds,
            device=bench.device,
            **comparator.arguments,
            **choice,
        )

    def score_choice(choice: Choice) -> float:
        (evaluations,) = run_choice(choice, [TUNING_SEED])["result"]
        if comparator in MLPS:
            return compute_seconds_per_million(evaluations)
        if comparator.evaluation_count is None:
            traces = (run_choice(c, [TUNING_SEED])["result"][0] for c in comparator.choices)
            return find_time_to_loss(evaluations, min(map(_compute_converged_goal, traces)))
        return find_best_loss(evaluations, comparator.loss)[0]

    if bench.device == "cpu":
        choice = min(comparator.choices, key=score_choice) if bench.tune else comparator.choices[0]
    else:
        name = f"{network}: {comparator.name}"
        choice = _choose_for_gpu(bench, name, _list_gpu_choices(comparator), score_choice)
    return run_choice(choice, list(range(bench.seeds)))


def _choose_for_gpu(
    bench: Bench, name: str, choices: list[Choice], score_choice: Callable[[Choice], float]
) -> Choice:
    """The stored winner among `choices`, which --tune finds. Without one, the CPU's winner."""
    winners = read_json(GPU_CHOICES)
    if bench.tune:
        winners[name] = min(choices, key=score_choice)
        write_json(GPU_CHOICES, winners)
    return winners.get(name, choices[0])


def _list_gpu_choices(comparator: Comparator) -> list[Choice]:
    """Loading in processes of its own, and larger batches where their size is free."""
    choices = comparator.choices
    if comparator.task != "with_neuralforecast.trace_validation_loss":
        choices = [choice | {"workers": GPU_WORKERS} for choice in choices]
    if comparator in MLPS:
        return choices + comparator.choices
    return choices + _scale_batch_sizes(choices)


def _scale_batch_sizes(choices: list[Choice]) -> list[Choice]:
    return [choice | {"batch_size": GPU_GROWTH * choice["batch_size"]} for choice in choices]
