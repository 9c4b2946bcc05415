"""The training loop. It adjusts a penalty on the weights' bits until the weights file fits the budget."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from upmass.networks.training.quantised_network import QuantisedNetwork

# Training has this many stages. After each, the file's size is measured and the penalty is adjusted.
STAGES = 100
# The size should reach the budget by stage FITS_AT. From stage FIXED_AT on, the codes are frozen.
FITS_AT, FIXED_AT = 85, 95
# Adam's learning rate for scales and biases, as a share of their layer's standard deviation.
TUNING_RATE = 2e-3


class TrainingLoop:
    def __init__(
        self,
        network: QuantisedNetwork,
        loss: Callable[[], Tensor],
        size: Callable[[], int],
        budget: float,
        steps: int,
        rate: float,
    ) -> None:
        """`loss` runs a new batch, and `size` gives the bytes that the network would take now."""
        self._quantised, self._loss, self._size, self._budget = network, loss, size, budget
        self.steps_per_stage = -(-steps // STAGES)
        self._top_rate = rate
        self.stage, self._largest, self._error = 0, 0, 0.0
        device = network.latent.device
        self._rate, self._tuning_rate, self._penalty = (torch.zeros((), device=device) for _ in range(3))
        self._penalty.fill_(2 / len(network.latent))
        groups = [
            {"params": [network.latent], "lr": self._rate},
            {"params": network.tuned, "lr": self._tuning_rate},
        ]
        self._adam = torch.optim.Adam(groups, fused=True, capturable=device.type == "cuda")
        self.step: Callable[[], None] = self._step
        """Runs one step. The learning rates are 0 until a stage starts, so earlier steps move no weight."""

    def _step(self) -> None:
        self._adam.zero_grad()
        self._loss().backward()
        # Replace NaN and infinite gradients by 0, so that one batch that overflows does not ruin the weights.
        for each in (self._quantised.latent, *self._quantised.tuned):
            each.grad = torch.zeros_like(each) if each.grad is None else each.grad.nan_to_num_(0, 0, 0)
        self._quantised.latent.grad.addcmul_(self._quantised.penalty_gradient(), self._penalty)
        self._adam.step()

    def warm_up(self) -> None:
        """Run the first steps.

        On a GPU, also capture a step as a CUDA graph, because launching its thousands of kernels one by one
        would take longer than running them.
        """
        if not self._quantised.latent.is_cuda:
            self._step()
            return
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                self._step()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            self._step()
        self.step = graph.replay

    def estimate_seconds(self, stage: int) -> float:
        """Estimate the time from this stage to the end, by timing one step and one measurement of the size.

        Measuring compresses all the weights on the CPU. When the steps run on a GPU, it takes most of the
        time.
        """
        started = time.perf_counter()
        self.step()
        if self._quantised.latent.is_cuda:
            torch.cuda.synchronize()
        stepped = time.perf_counter()
        self._size()
        per_stage = (stepped - started) * self.steps_per_stage + time.perf_counter() - stepped
        return per_stage * (STAGES - stage)

    def run_stage(self) -> None:
        torch.manual_seed(self.stage)
        for step in range(1, self.steps_per_stage + 1):
            done = (self.stage + step / self.steps_per_stage) / STAGES
            fade = min(50 * done, 0.51 + 0.49 * math.cos(math.pi * done))
            self._rate.fill_(self._top_rate * fade * (self.stage < FIXED_AT))
            self._tuning_rate.fill_(TUNING_RATE * fade)
            self.step()
        self.stage += 1
        if self.stage < FIXED_AT:
            self._adjust_penalty()
        elif self.stage == FIXED_AT:
            self.trim(self._budget)

    def _adjust_penalty(self) -> None:
        size = self._size()
        # An update starts with no changes and grows at first, so the peak size is taken over the first tenth.
        if self.stage <= STAGES // 10:
            self._largest = max(self._largest, size)
        allowed_excess = (
            max(0, math.log(self._largest / self._budget)) * max(0, 1 - self.stage / FITS_AT) ** 2
        )
        before, self._error = self._error, math.log(size / self._budget) - allowed_excess
        # Weights that reach 0 stay there, so a derivative term damps the penalty and keeps it from
        # overshooting.
        change = self._error + 6 * (self._error - before) * (self.stage > 1)
        self._penalty.mul_(math.exp(min(max(change, -0.4), 0.4))).clamp_(
            0.02 / len(self._quantised.latent), 1
        )

    def trim(self, room: float) -> None:
        """Prune the smallest weights until the file fits in `room` bytes."""
        while (size := self._size()) > room and self._quantised.drop_smallest(
            0.7 * (1 - room / size) + 0.002
        ):
            pass

    def _tensors(self) -> list[Tensor]:
        moments = (
            [] if self.stage == STAGES else [x for each in self._adam.state.values() for x in each.values()]
        )
        return [*self._quantised.state, self._penalty, *moments]

    def saved(self) -> dict[str, Any]:
        tensors = [each.detach().to("cpu", copy=True) for each in self._tensors()]
        return {"numbers": [self.stage, self._largest, self._error], "tensors": tensors}

    @torch.no_grad()
    def restore(self, saved: dict[str, Any]) -> None:
        """Load a checkpoint in place, since a CUDA graph holds the tensors' addresses."""
        self.stage, self._largest, self._error = saved["numbers"]
        for tensor, values in zip(self._tensors(), saved["tensors"], strict=True):
            tensor.copy_(values)
