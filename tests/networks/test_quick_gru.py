import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn

from tickercast.networks.quick_gru import BARS_IN_CACHE, QuickGRU


def build_gru_pair(n_features, width, layers, dtype):
    torch.manual_seed(0)
    ours = QuickGRU(n_features, width, layers).to(dtype)
    theirs = nn.GRU(n_features, width, layers, batch_first=True).to(dtype)
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs


@settings(max_examples=25, deadline=None, derandomize=True)
@given(shape=st.tuples(*[st.integers(1, 7)] * 3), width=st.integers(1, 9), layers=st.integers(1, 3))
@example(shape=(100, 3 * BARS_IN_CACHE // 100 + 1, 3), width=4, layers=2)  # several chunks
def test_states_and_gradients_are_those_of_torch(shape, width, layers):
    pair = build_gru_pair(shape[-1], width, layers, torch.float64)
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    weights = torch.randn(*shape[:2], width, dtype=torch.float64)
    results = []
    for gru in pair:
        states = gru(x)[0]
        results.append((states, torch.autograd.grad(states, [x, *gru.parameters()], weights)))
    torch.testing.assert_close(*results)


@torch.inference_mode()
def test_the_state_is_carried_from_chunk_to_chunk():
    ours, theirs = build_gru_pair(3, 8, 2, torch.float32)
    x = torch.randn(100, 3 * BARS_IN_CACHE // 100 + 1, 3)
    torch.testing.assert_close(ours(x)[0], theirs(x)[0], atol=1e-6, rtol=0)


def test_dropout_between_layers_acts_only_in_training():
    gru, x = QuickGRU(3, 8, 2, dropout=0.5), torch.randn(4, 5, 3)
    assert not torch.equal(gru(x)[0], gru(x)[0])
    assert torch.equal(gru.eval()(x)[0], gru(x)[0])
