"""Shared work against one window at a time, and the networks' options and refusals."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TINY, assert_same_forecasts, compose_settings, train_quickly
from torch.nn import functional

from tickercast.errors import TickercastError
from tickercast.modules import predictor
from tickercast.modules.heads import NumericHead
from tickercast.networks.base import NETWORKS, InputShape
from tickercast.networks.layers import QuickELU, stack_channel_lags, stack_lags
from tickercast.networks.neural_ode import MAX_DENSE_BARS, WindowNorm, build_convolution
from tickercast.networks.transformer import compute_banded_attention
from tickercast.networks.two_branch_lstm import ScaleBranch
from tickercast.pipeline.predict import predict
from tickercast.pipeline.saved_run import create_dataset, load_fold
from tickercast.runs.run_directory import Run

F = 5
QUICK = (*TINY, "backtest=none", "trainer.fast_dev_run=true")


def build_network(name, window=60, n_features=F, n_markets=3, **keys):
    torch.manual_seed(0)
    return NETWORKS[name](InputShape(n_features, window, n_markets), **keys).double().eval()


def make_bars(*shape):
    return torch.randn(*shape, F, dtype=torch.float64)


@pytest.mark.parametrize("name", ["transformer", "cnnpred2d"])
@given(window=st.integers(10, 70), span=st.integers(1, 140))
def test_a_span_gives_what_each_window_gives_alone(name, window, span):
    net = build_network(name, window)
    x = make_bars(1, net.reach + span - 1)
    windows = x[0].unfold(0, net.reach, 1).mT
    assert window - 4 < net.reach <= window
    torch.testing.assert_close(net(x)[0], net(windows)[:, 0], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("keys", [{}, {"num_layers": 7}, {"banded": False}])
def test_transformer_sees_its_whole_window_in_order(keys):
    net = build_network("transformer", 12, **keys)
    x = make_bars(1, 12).requires_grad_()
    net(x).sum().backward()
    assert (x.grad.abs().sum(-1) > 0).all()
    assert not torch.allclose(net(x), net(x[:, [*range(9), 10, 9, 11]]))


@given(back=st.integers(0, 80), span=st.integers(1, 140))
def test_banded_attention_is_a_softmax_over_the_band(back, span):
    query, (key, value) = make_bars(1, 2, span), make_bars(2, 1, 2, span + back)
    keys, values = (y.unfold(2, back + 1, 1) for y in (key, value))
    weights = (torch.einsum("basd,basdk->bask", query, keys) / F**0.5).softmax(-1)
    expected = torch.einsum("bask,basdk->basd", weights, values)
    torch.testing.assert_close(compute_banded_attention(query, key, value, back), expected)


def test_cnnpred_is_the_strided_network():
    net = build_network("cnnpred2d", shortcut=False)
    x = make_bars(4, net.reach)
    maps = net.mix_features(x).mT
    for layer in (net.first, net.second):
        kernel = layer.weight.unflatten(1, (3, -1)).mT
        maps = functional.max_pool1d(functional.conv1d(maps, kernel, layer.bias).relu(), 2)
    assert net.width == 104
    torch.testing.assert_close(net(x)[:, 0], maps.mT.flatten(1))


def test_a_slow_branch_reads_means_of_whole_steps():
    branch, x = ScaleBranch(F, 4, 1, scale=5).double(), make_bars(2, 23)
    steps = x[:, :20].unflatten(1, (4, 5)).mean(2)
    torch.testing.assert_close(branch(x)[:, 4:20:5], branch.lstm(steps)[0])


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("two_branch_lstm", {"scales": (1, 5, 22)}),
        ("cnn_lstm", {"kernel_size": 3, "states": 60}),
        ("gan", {"states": 60}),
    ],
)
def test_recurrent_states_ignore_later_bars(name, keys):
    net, x = build_network(name, **keys), make_bars(2, 50)
    torch.testing.assert_close(net(x)[:, :17], net(x[:, :17]))


@pytest.mark.parametrize("name", ["cnnpred3d", "neural_ode"])
def test_across_markets_a_forecast_depends_on_other_markets(name):
    net = build_network(name, **{"all_markets": True} if name == "neural_ode" else {}).float()
    for weights in net.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    x, present = make_bars(2, 3, net.reach).float().requires_grad_(), torch.ones(2, 3, dtype=bool)
    net(x, present)[0, 0].square().sum().backward()
    assert (x.grad[0].abs().sum((1, 2)) > 0).all()
    assert not x.grad[1].any()


def test_adjoint_gradients_approach_the_direct_ones():
    x, gradients = make_bars(4, 16).float(), []
    for adjoint in (False, True):
        net = build_network("neural_ode", solver="rk4", step_size=0.02, adjoint=adjoint).float()
        net(x)[..., 0].sum().backward()
        gradients.append(torch.cat([weights.grad.flatten() for weights in net.parameters()]))
    assert (gradients[0] - gradients[1]).norm() < 0.05 * gradients[0].norm()


def test_an_adaptive_solver_forecasts_a_row_the_same_in_any_batch(tmp_path):
    solver = ("model=neural_ode", "model.solver=bosh3", "model.tolerance=0.1", "model.lr=0.1")
    results = train_quickly(tmp_path, *QUICK, "data.n_tickers=1", *solver)
    saved = Run.open_finished(tmp_path)
    fold = load_fold(saved, 0)
    dataset = create_dataset(saved, fold, saved.panel())
    some = fold.build_table(dataset, dataset.find_labelled_rows(fold.fold, "test")[::7])
    assert some["forecast"].std() > 0
    assert_same_forecasts(some, results.forecasts, tolerance=1e-9)


@pytest.mark.parametrize("name", NETWORKS.names())
def test_hidden_size_and_lr_apply_and_every_weight_trains(name, tmp_path, monkeypatch):
    from tickercast.training import fitting

    observed = {}

    def inspect_module(module, data, callbacks, options):
        module = pickle.loads(pickle.dumps(module))
        batch = next(iter(data.train_dataloader()))
        module.compute_loss(batch).backward()
        observed["unused"] = [key for key, w in module.named_parameters() if w.grad is None]
        observed["shapes"] = [w.shape for w in module.parameters()]
        observed["lr"] = module.build_optimization(module.parameters())["optimizer"].defaults["lr"]
        raise InterruptedError

    monkeypatch.setattr(fitting, "run_trainer", inspect_module)
    with pytest.raises(InterruptedError):
        train_quickly(tmp_path, *QUICK, f"model={name}", "model.hidden_size=7", "model.lr=0.02")
    assert observed["unused"] == []
    assert any(7 in shape for shape in observed["shapes"])
    assert observed["lr"] == 0.02


@pytest.mark.parametrize(
    "overrides",
    [
        "model=two_branch_lstm features=two_branch model.scales=[1,5] model.dropout=0.2",
        "model=two_branch_lstm features=closes features.transforms.pca=1",
        "model=transformer model.hidden_size=16 model.heads=12 model.num_layers=11",
        "model=transformer model.banded=false",
        "model=transformer data.batches.layout=companies",
        "model=neural_ode model.image=true model.all_markets=true model.adjoint=true",
        "model=neural_ode data.window=5",
        "model=cnnpred3d split=companies data.n_tickers=10",
        "model=cnnpred2d data.batches.layout=markets target.auxiliary=[volatility]",
        "model=ode_vae model.reconstructed=60 model.step_size=0.05 model.adjoint=true",
        "model=ode_vae model.reconstructed=1 data.window=1",
        "model=gan data.batches.layout=companies data.batches.noisy_copies=1 model.states=60",
        "model=gan target=bands target.horizon=5 target.balance=true",
    ],
)
def test_options_train_and_predict(overrides, tmp_path):
    train_quickly(tmp_path, *QUICK, *overrides.split())
    assert np.isfinite(predict(tmp_path).forecasts["forecast"]).all()


@pytest.mark.parametrize(
    ("overrides", "remedy"),
    [
        ("model=cnnpred2d data.window=9", "data.window=10"),
        ("model=neural_ode data.window=3", "data.window=4"),
        ("model=neural_ode model.image=true features=closes", "model.image=false"),
        ("model=cnnpred3d data.n_tickers=101", "model=cnnpred2d"),
        ("model=ode_vae model.solver=dopri5", "rk4"),
        ("model=gan target.auxiliary=[volatility]", "gru"),
        ("model=gan +trainer.accumulate_grad_batches=2", "model.batch_size"),
    ],
)
def test_what_cannot_work_is_refused_before_training(overrides, remedy, tmp_path):
    with pytest.raises(TickercastError, match=remedy):
        train_quickly(tmp_path, *QUICK, *overrides.split())
    assert not list(tmp_path.rglob("checkpoints"))


def test_pca_dnn_brings_its_transforms_to_any_features():
    features = compose_settings("model=pca_dnn", "features=closes")["features"]
    assert list(features["columns"]) == ["closes"]
    assert (features["transforms"]["clip_iqr"], features["transforms"]["pca"]) == (1.5, "all")


def test_wide_networks_forecast_in_smaller_batches():
    net = build_network("transformer", feed_forward_size=2048).float()
    wide = predictor.Predictor(net, [NumericHead(net.width)], [])
    bar_count = wide._count_bars_per_batch(F, torch.device("cpu"))
    assert 0.5 < bar_count * 2048 / predictor.FLOATS_PER_LAYER < 1.25


def test_forecasting_needs_no_lightning(tmp_path):
    folders = [tmp_path / name for name in ("gan", "ode_vae", "neural_ode")]
    for folder in folders:
        train_quickly(folder, *QUICK, f"model={folder.name}")
    program = (
        "import sys; from tickercast.pipeline.predict import predict; "
        "[predict(folder) for folder in sys.argv[1:]]; assert 'lightning' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, *folders], check=True)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("bar_count", [2, 5, MAX_DENSE_BARS, MAX_DENSE_BARS + 1])
def test_a_banded_matrix_gives_the_convolution(stride, bar_count):
    layer = build_convolution(F, 5, image=False, stride=stride).double()
    x = make_bars(3, bar_count).mT.unsqueeze(-1)
    expected = functional.conv2d(x, layer.weight, layer.bias, layer.stride, layer.padding)
    torch.testing.assert_close(layer(x), expected)


def test_cnnpred3d_is_the_strided_network_on_a_market_convolution():
    net = build_network("cnnpred3d", shortcut=False)
    for weights in net.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    x, present = make_bars(2, 3, net.reach), torch.tensor([[1, 1, 1], [1, 0, 1]], dtype=bool)
    maps = net.first((net.mix_features(x) * present[..., None, None]).mT.unsqueeze(-1))
    maps = functional.max_pool1d(maps.squeeze(-1).relu(), 2)
    maps = functional.conv1d(maps, net.second.weight.unflatten(1, (3, -1)).mT, net.second.bias)
    expected = functional.max_pool1d(maps.relu(), 2).mT.flatten(1)
    torch.testing.assert_close(net(x, present).flatten(0, 1), expected)


@pytest.mark.parametrize("stack", [stack_lags, stack_channel_lags])
def test_the_gradient_of_stacked_lags_is_the_numerical_one(stack):
    x = torch.randn(2, 9, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: stack(x, 3, 2), x)


def test_the_window_norm_is_a_group_norm():
    norm, x = WindowNorm(5).double(), make_bars(2, 5, 3)
    for weights in norm.parameters():
        torch.nn.init.normal_(weights)
    torch.testing.assert_close(norm(x), functional.group_norm(x, 1, norm.weight, norm.bias))


@pytest.mark.parametrize("shortcut", [True, False])
def test_factored_states_give_the_outputs_and_gradients_of_dense_states(shortcut):
    network = NETWORKS["cnnpred2d"](InputShape(F, 20, 1), shortcut=shortcut).double()
    head, x = NumericHead(network.width).double(), make_bars(3, network.reach + 6)
    torch.nn.init.normal_(head.weight)
    parameters = [*network.parameters(), *head.parameters()]
    actual, expected = head(network.compute_factored_states(x, 7)), head(network(x))
    torch.testing.assert_close(actual, expected)
    gradients = [torch.autograd.grad(y.sin().sum(), parameters) for y in (actual, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("extra_bars", [0, 3])
def test_the_gradient_of_cnnpred_is_the_numerical_one(extra_bars):
    network = NETWORKS["cnnpred2d"](InputShape(F, 14, 1)).double()
    x = make_bars(2, network.reach + extra_bars).requires_grad_()
    assert torch.autograd.gradcheck(network, x, fast_mode=True)


def test_quick_elu_is_torchs():
    x = torch.linspace(-30, 30, 241, requires_grad=True)
    results = [(y, *torch.autograd.grad(y.sum(), x)) for y in (QuickELU()(x), functional.elu(x))]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("reconstructed", [1, 4])
def test_the_shared_euler_steps_are_the_solvers(reconstructed):
    network = NETWORKS["ode_vae"](InputShape(F, 20, 1), reconstructed=reconstructed)
    latent = torch.randn(6, 8)
    expected = network.reconstruct_bars(latent), network.extrapolate_latent(latent)
    torch.testing.assert_close(network.decode_latent(latent), expected)
