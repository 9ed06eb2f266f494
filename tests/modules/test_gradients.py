import pytest
import torch
from torch import nn

from tickercast.modules.gradients import clip_norm


@pytest.mark.parametrize("max_norm", [0.5, 1000.0])
def test_clip_norm_agrees_with_torch(max_norm):
    torch.manual_seed(0)
    parameters = [nn.Parameter(torch.zeros(shape)) for shape in [(3, 4), (5,), ()]]
    for parameter in parameters:
        parameter.grad = torch.randn_like(parameter)
    gradients = [parameter.grad.clone() for parameter in parameters]
    norm = clip_norm(gradients, max_norm)
    torch.testing.assert_close(norm, nn.utils.clip_grad_norm_(parameters, max_norm))
    torch.testing.assert_close(gradients, [parameter.grad for parameter in parameters])
