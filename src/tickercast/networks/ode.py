"""Solving the differential equations of the two ODE networks."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn
lazy from torchdiffeq import odeint, odeint_adjoint  # brings SciPy with it
lazy from torchdiffeq._impl.odeint import SOLVERS

type FixedStep = Literal["euler", "midpoint", "heun3", "rk4"]
type Adaptive = Literal["adaptive_heun", "bosh3", "dopri5", "dopri8"]
type Method = Literal[FixedStep, Adaptive]


@dataclass(frozen=True)
class _VectorField:
    """`derivative` as torchdiffeq's solver classes call it. They need ascending times."""

    derivative: nn.Module
    is_reversed: bool

    def __call__(self, time: Tensor, state: Tensor, perturb: Any = None) -> Tensor:
        return -self.derivative(-time, state) if self.is_reversed else self.derivative(time, state)

    def callback_step(self, *step: Tensor) -> None:
        pass


@dataclass(frozen=True)
class Solver:
    method: Method
    step_size: float  # for a fixed-step method
    adjoint: bool
    tolerance: float = 1e-3  # for an adaptive one

    @property
    def adaptive(self) -> bool:
        return self.method in get_args(Adaptive.__value__)

    @property
    def reads_device_values(self) -> bool:
        """Whether solving makes the host wait for a GPU."""
        return self.adaptive or self.adjoint

    def __call__(self, derivative: nn.Module, start: Tensor, times: Tensor) -> Tensor:
        """The state at each of `times` (on the CPU), stacked; `start` is that at the first."""
        if not self.reads_device_values:
            # `odeint` would move `times` to the GPU, and read them back in each of its steps.
            field = _VectorField(derivative, is_reversed=bool(times[0] > times[-1]))
            solver = SOLVERS[self.method](field, start.float(), self.step_size, atol=self.tolerance)
            return solver.integrate(-times if field.is_reversed else times)
        # An adaptive solver keeps its times in float64 by default, which MPS does not have.
        time_dtype = torch.float32 if start.device.type == "mps" else torch.float64
        return (odeint_adjoint if self.adjoint else odeint)(
            derivative,
            start.float(),
            times.to(start.device),
            method=self.method,
            rtol=self.tolerance,
            atol=self.tolerance,
            options={"dtype": time_dtype} if self.adaptive else {"step_size": self.step_size},
        )
