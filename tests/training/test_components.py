"""The groups optimizer, scheduler, callbacks and logger, and the Trainer's own components."""

import math
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from support import TINY, compose_settings
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tickercast as tc
from tickercast.errors import MissingExtraError, TickercastError
from tickercast.folds.run_config import RunConfig
from tickercast.market.synthetic import generate_synthetic_panel
from tickercast.model import FitOptions
from tickercast.modules import date_effects
from tickercast.modules.losses import build_loss
from tickercast.pipeline.model_factory import make_model
from tickercast.pipeline.train import split_dataset
from tickercast.targets.bands import Bands
from tickercast.targets.price_change import Return
from tickercast.training import trainer_components
from tickercast.training.components import check_components
from tickercast.training.logger_config import parse_logger_section
from tickercast.training.strategies import build_strategy

QUICK = ("model=mlp", "data.window=10", "trainer.accelerator=cpu", "trainer.max_epochs=2")
QUICK += ("trainer.limit_train_batches=2", "trainer.limit_val_batches=1")
SECTIONS = ("trainer", "optimizer", "scheduler", "callbacks", "logger")
STEP_LR = (
    "+scheduler._target_=torch.optim.lr_scheduler.StepLR",
    "+scheduler.step_size=1",
    "+scheduler.gamma=0.5",
)
CSV_LOGGER = "lightning.pytorch.loggers.CSVLogger"
TIMER = "lightning.pytorch.callbacks.Timer"
PLUGIN = """
from lightning import Callback

def compute_pinball_loss(forecasts, labels, quantile):
    return (quantile * (labels - forecasts)).maximum((quantile - 1) * (labels - forecasts))

class LossPrinter(Callback):
    def on_train_end(self, trainer, module):
        print(module.predictor.head.criterion.function.func.__name__)
"""


class Recorder(Callback):
    """Records the Trainer, and each step's learning rates. Raises at `interrupted_epoch`."""

    def __init__(self, interrupted_epoch=None):
        self.interrupted_epoch, self.rates = interrupted_epoch, []

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        if trainer.current_epoch == self.interrupted_epoch:
            raise InterruptedError
        self.trainer = trainer
        self.rates.append([g["lr"] for o in trainer.optimizers for g in o.param_groups])


@cache
def make_examples(ticker_count):
    settings = RunConfig.from_dict(compose_settings("data.window=10"))
    dataset, folds = split_dataset(settings, generate_synthetic_panel(ticker_count, 120))
    return dataset.build_examples(folds[0], seed=0)[0]


def fit_model(directory, *overrides, ticker_count=3, interrupted_epoch=None, **options):
    settings, examples = compose_settings(*QUICK, *overrides), make_examples(ticker_count)
    check_components(settings)
    model, recorder = make_model(settings["model"], examples.targets), Recorder(interrupted_epoch)
    options = FitOptions(directory, **{key: settings[key] for key in SECTIONS}, **options)
    model.fit(examples, options, *[[recorder]] * (settings["model"]["name"] != "ensemble"))
    return model, recorder


def get_weights(model):
    return model.predictor.state_dict()


@pytest.mark.parametrize(
    ("overrides", "expected_type", "expected_arguments"),
    [
        ("", torch.optim.AdamW, {"fused": True, "betas": (0.9, 0.999)}),
        ("optimizer=adam +optimizer.eps=0.1", torch.optim.Adam, {"eps": 0.1}),
        ("optimizer=sgd optimizer.momentum=0.5", torch.optim.SGD, {"momentum": 0.5}),
        ("+optimizer._target_=torch.optim.SGD", torch.optim.SGD, {"momentum": 0}),
        ("model=gan optimizer=adam", torch.optim.Adam, {"betas": (0.5, 0.999)}),
        ("model=gan optimizer=sgd", torch.optim.SGD, {"momentum": 0.9}),
    ],
)
def test_the_optimizer_is_used(overrides, expected_type, expected_arguments, tmp_path):
    _, recorder = fit_model(tmp_path, "model.lr=0.02", "model.weight_decay=0.3", *overrides.split())
    assert len(recorder.trainer.optimizers) == (2 if "gan" in overrides else 1)
    for optimizer in recorder.trainer.optimizers:
        assert type(optimizer) is expected_type
        expected = expected_arguments | {"lr": 0.02, "weight_decay": 0.3}
        assert {key: optimizer.defaults[key] for key in expected} == expected


COSINE = [(1 + math.cos(math.pi * step / 4)) / 2 for step in range(4)]


@pytest.mark.parametrize("model", ["mlp", "gan"])
@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["scheduler=cosine"], COSINE),
        (["scheduler=cosine", "trainer.max_epochs=-1", "trainer.max_steps=4"], COSINE),
        (["scheduler=one_cycle", "scheduler.pct_start=0.5"], [1 / 25, 1, 0.5, 0]),
        (STEP_LR, [1, 1, 0.5, 0.5]),
        ([*STEP_LR, "+scheduler.interval=step"], [1, 0.5, 0.25, 0.125]),
    ],
)
def test_the_scheduler_sets_every_learning_rate(model, overrides, expected, tmp_path):
    _, recorder = fit_model(tmp_path, f"model={model}", "model.lr=0.01", *overrides)
    for rates in np.transpose(recorder.rates):
        np.testing.assert_allclose(rates / 0.01, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("scheduler", "expected"),
    [
        ("auto", [0.02, 0.008, 0.005, 0.02 / 5.5]),
        ("none", [0.003] * 4),
        ("cosine", np.multiply(0.003, COSINE)),
    ],
)
def test_date_effects_decay_only_under_the_default_scheduler(
    scheduler, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(date_effects, "ROWS_PER_DEFAULT_LR", 10)
    _, recorder = fit_model(tmp_path, "model=gru", f"scheduler={scheduler}", ticker_count=30)
    np.testing.assert_allclose(np.transpose(recorder.rates)[1], expected)


@pytest.mark.parametrize(
    "overrides",
    [
        "scheduler=one_cycle optimizer=sgd",
        "scheduler=plateau scheduler.patience=0 +scheduler.threshold=0.9",
        "scheduler=plateau scheduler.patience=0 +scheduler.threshold=0.9 model=gan",
        " ".join([*STEP_LR, "model=gan"]),
    ],
)
def test_a_scheduler_survives_resuming(overrides, tmp_path):
    overrides = (*overrides.split(), "trainer.max_epochs=4")
    expected_model, expected = fit_model(tmp_path / "uninterrupted", *overrides)
    with pytest.raises(InterruptedError):
        fit_model(tmp_path / "resumed", *overrides, interrupted_epoch=2)
    actual_model, actual = fit_model(tmp_path / "resumed", *overrides)
    assert expected.rates[4] != expected.rates[0]
    assert actual.rates == expected.rates[4:]
    torch.testing.assert_close(get_weights(actual_model), get_weights(expected_model))


def test_built_in_callbacks_have_their_effects(tmp_path, capsys):
    model, recorder = fit_model(tmp_path, "callbacks=[lr_monitor,model_summary,best_checkpoint]")
    assert "Total params" in capsys.readouterr().out
    assert "lr-AdamW" in pd.read_csv(tmp_path / "logs/version_0/metrics.csv")
    module_type = type(recorder.trainer.lightning_module)
    best = module_type.load_from_checkpoint(tmp_path / "checkpoints/best.ckpt", weights_only=True)
    torch.testing.assert_close(get_weights(best), get_weights(model))


def test_any_callback_logger_and_strategy_is_built_from_its_target(tmp_path):
    _, recorder = fit_model(
        tmp_path,
        "+callbacks.mine._target_=lightning.pytorch.callbacks.ModelCheckpoint",
        f"+trainer.callbacks=[{{_target_:{TIMER}}}]",
        f"+logger._target_={CSV_LOGGER}",
        "+logger.version=7",
        f"+trainer.logger._target_={CSV_LOGGER}",
        "+trainer.logger.name=second",
        "trainer.strategy={_target_:lightning.pytorch.strategies.SingleDeviceStrategy}",
    )
    trainer = recorder.trainer
    assert {ModelCheckpoint.__name__, "Timer"} <= {type(x).__name__ for x in trainer.callbacks}
    assert type(trainer.strategy) is SingleDeviceStrategy
    assert [type(logger) for logger in trainer.loggers] == [CSVLogger] * 2
    for name in ("lightning_logs/version_7", "second/version_0"):
        assert len(pd.read_csv(tmp_path / "logs" / name / "metrics.csv")) == 2
    assert (tmp_path / "checkpoints/last.ckpt").exists()


@pytest.mark.parametrize(
    "choice",
    [
        "ddp_find_unused_parameters_true",
        {"_target_": "lightning.pytorch.strategies.DDPStrategy", "find_unused_parameters": True},
    ],
)
def test_a_ddp_strategy_spawns_and_keeps_its_arguments(choice):
    strategy = build_strategy({"strategy": choice, "devices": 2})
    assert isinstance(strategy, DDPStrategy)
    assert (strategy._start_method, strategy._ddp_kwargs) == (
        "spawn",
        {"find_unused_parameters": True},
    )


@pytest.mark.parametrize(
    "override",
    [
        "+trainer.profiler=simple",
        "+trainer.profiler._target_=lightning.pytorch.profilers.SimpleProfiler",
    ],
)
def test_the_profiler_prints_its_report(override, tmp_path, capsys):
    fit_model(tmp_path, override)
    assert capsys.readouterr().out.count("FIT Profiler Report") == 1


def test_tensorboard_gets_the_metrics_once_per_epoch(tmp_path):
    fit_model(tmp_path, "logger=tensorboard")
    events = EventAccumulator(str(tmp_path / "logs/tensorboard")).Reload()
    curves = pd.read_csv(tmp_path / "curves.csv")
    for name in ("train_loss", "val_loss", "val_mae"):
        np.testing.assert_allclose([event.value for event in events.Scalars(name)], curves[name])


@pytest.mark.parametrize("choice", ["[wandb,tensorboard,csv]", "[csv,tensorboard,wandb]"])
def test_several_loggers_combine_in_any_order(choice):
    options, loggers = parse_logger_section(
        compose_settings(f"logger={choice}", "logger.project=p")["logger"]
    )
    assert (options.name, options.project, list(loggers)) == ("wandb", "p", ["logger.tensorboard"])


def test_a_run_with_a_plugins_loss_and_callback_can_be_loaded(tmp_path, capsys):
    (tmp_path / "my_components.py").write_text(PLUGIN)
    results = tc.train(
        *TINY,
        *QUICK[3:],
        f"plugins={tmp_path / 'my_components.py'}",
        "+model.loss._target_=my_components.compute_pinball_loss",
        "+model.loss.quantile=0.9",
        "+callbacks.mine._target_=my_components.LossPrinter",
        "+trainer.strategy._target_=lightning.pytorch.strategies.SingleDeviceStrategy",
        "logger=tensorboard",
        "trainer.accelerator=cpu",
        "report=false",
        folder=tmp_path / "run",
    )
    assert capsys.readouterr().out.count("compute_pinball_loss") == 1
    assert list(results.folder.glob("folds/0/logs/tensorboard/events.*"))
    assert (tc.load_run(results.folder).forecasts["forecast"] > 0).all()


def test_tensorboard_names_its_extra(monkeypatch):
    monkeypatch.setattr(trainer_components, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"tickercast\[tensorboard\]"):
        check_components(compose_settings("logger=tensorboard"))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+optimizer.momentum=0.9", "key under optimizer: 'momentum'"),
        ("+optimizer.lr=0.1", "Set model.lr"),
        ("optimizer=sgd optimizer.momentum=-1", "Invalid momentum"),
        ("+optimizer._target_=torch.optim.SDG", "cannot be imported"),
        ("+optimizer._target_=torch.optim.Rprop", "model.weight_decay=0"),
        ("scheduler=none +scheduler.gamma=0.5", "scheduler.gamma is not used"),
        ("scheduler=cosine +scheduler.interval=epoch", "key under scheduler: 'interval'"),
        (STEP_LR[0], "step_size"),
        ("+callbacks.mine.patience=3", r"\+callbacks.mine._target_"),
        (f"+callbacks.mine._target_={TIMER} +callbacks.mine.duratio=1", "'duratio'"),
        ("+callbacks.mine._target_=torch.nn.ReLU", "not a subclass of Callback"),
        ("callbacks=best_checkpoint +callbacks.best_checkpoint.dirpath=x", "'dirpath'"),
        ("+logger.project=p", "logger.project is used only by logger=wandb"),
        ("logger=wandb +logger.projet=p", "'projet'"),
        ("logger=tensorboard +trainer.logger=false", "disables logger.tensorboard"),
        ("+trainer.profiler=fast", "trainer.profiler=fast"),
        ("+model.loss._target_=torch.nn.L1Loss +model.loss.beta=1", "'beta'"),
        ("model=linear optimizer=sgd", "optimizer has no effect"),
        ("model=linear scheduler=cosine", "scheduler has no effect"),
        ("model=ensemble callbacks=lr_monitor", "callbacks has no effect"),
        ("model=arima init_from=parent", "init_from has no effect"),
    ],
)
def test_a_bad_or_unused_key_is_refused_by_name(overrides, message):
    with pytest.raises(TickercastError, match=message):
        check_components(compose_settings(*overrides.split()))


def test_checking_the_defaults_imports_no_torch():
    program = (
        "import sys; from tickercast.training.components import check_components; "
        f"check_components({compose_settings('model=linear', 'logger=wandb')}); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("name", "expected"), [(None, [0.5, 37.5]), ("mse", [1, 100]), ("mae", [1, 10])]
)
def test_numeric_losses_by_hand(name, expected):
    assert build_loss(name, Return())(torch.zeros(2), torch.tensor([1.0, -10])).tolist() == expected


@pytest.mark.parametrize(("name", "expected"), [(None, math.log(4)), ("brier", 2 * 0.75**2)])
def test_class_losses_by_hand(name, expected):
    loss = build_loss(name, Bands())(torch.tensor([[0.25, 0.75]]).log(), torch.tensor([0]))
    assert loss.item() == pytest.approx(expected)


def test_a_named_loss_and_its_torch_class_train_alike(tmp_path):
    default, named, custom = (
        get_weights(fit_model(tmp_path / str(index), override)[0])
        for index, override in enumerate(
            ["seed=0", "model.loss=mae", "+model.loss._target_=torch.nn.L1Loss"]
        )
    )
    torch.testing.assert_close(custom, named)
    assert not torch.equal(named["heads.0.weight"], default["heads.0.weight"])
    curves = pd.read_csv(tmp_path / "1/curves.csv")
    np.testing.assert_allclose(curves["val_loss"], curves["val_mae"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.loss=brier", "Choices: huber, mae, mse"),
        ("+model.loss.delta=1", r"model.loss.delta needs \+model.loss._target_"),
        ("model.loss=mae model=gan", "generative"),
        ("+model.loss._target_=torch.nn.L1Loss +model.loss.reduction=mean", "one loss per label"),
        ("scheduler=cosine trainer.max_epochs=-1", "needs the length of training"),
    ],
)
def test_what_cannot_train_is_refused(overrides, message, tmp_path):
    with pytest.raises(TickercastError, match=message):
        fit_model(tmp_path, *overrides.split())


ENSEMBLE = ("model=ensemble", "model@model.members.a=mlp", "model.members.b=null")


def test_fine_tuning_starts_from_the_weights_of_the_initial_model(tmp_path):
    parent, _ = fit_model(tmp_path / "parent", "model.lr=0.1")
    child, _ = fit_model(tmp_path / "child", "model.lr=1e-9", ticker_count=30, initial_model=parent)
    torch.testing.assert_close(get_weights(child), get_weights(parent))
    for override, message in [
        ("model.hidden_size=8", "model.hidden_size is 8 here and 64 there"),
        ("model=gru", "run of MLP, whose weights do not fit GRU"),
    ]:
        with pytest.raises(TickercastError, match=message):
            fit_model(tmp_path / "refused", override, initial_model=parent)


def test_an_ensemble_fine_tunes_member_by_member(tmp_path):
    parent, _ = fit_model(tmp_path / "parent", *ENSEMBLE, "model.seeds=2")
    overrides = (*ENSEMBLE, "model.members.a.lr=1e-9")
    child, _ = fit_model(tmp_path / "child", *overrides, "model.seeds=2", initial_model=parent)
    for label, member in parent.models.items():
        torch.testing.assert_close(get_weights(child.models[label]), get_weights(member))
    with pytest.raises(TickercastError, match=r"model\.seeds"):
        fit_model(tmp_path / "refused", *overrides, initial_model=parent)
