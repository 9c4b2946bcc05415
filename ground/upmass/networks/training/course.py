"""The training itself. A price on bits is raised or lowered until the weights file fits."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from upmass.networks.training.student import Student

# The size is measured, and the price set, this many times.
STAGES = 100
# The size should reach the budget at the first of these stages. From the second on, the codes are fixed.
FITS_AT, FIXED_AT = 85, 95
# Adam's rate for scales and biases, as a share of their layer's spread.
TUNING_RATE = 2e-3


class Course:
    def __init__(
        self,
        student: Student,
        distance: Callable[[], Tensor],
        size: Callable[[], int],
        budget: float,
        steps: int,
        rate: float,
    ) -> None:
        """`distance` runs a new batch, and `size` gives the bytes that the student would take now."""
        self._student, self._distance, self._size, self._budget = student, distance, size, budget
        self.steps_per_stage = -(-steps // STAGES)
        self._top_rate = rate
        self.stage, self._largest, self._error = 0, 0, 0.0
        device = student.latent.device
        self._rate, self._tuning_rate, self._price = (torch.zeros((), device=device) for _ in range(3))
        self._price.fill_(2 / len(student.latent))
        groups = [
            {"params": [student.latent], "lr": self._rate},
            {"params": student.tuned, "lr": self._tuning_rate},
        ]
        self._adam = torch.optim.Adam(groups, fused=True, capturable=device.type == "cuda")
        self.step: Callable[[], None] = self._step
        """Until a stage is run, its rates are 0."""

    def _step(self) -> None:
        self._adam.zero_grad()
        self._distance().backward()
        # One batch that overflows must not undo the rest.
        for each in (self._student.latent, *self._student.tuned):
            each.grad = torch.zeros_like(each) if each.grad is None else each.grad.nan_to_num_(0, 0, 0)
        self._student.latent.grad.addcmul_(self._student.slope_of_bits(), self._price)
        self._adam.step()

    def warm_up(self) -> None:
        """On a GPU, a step becomes one CUDA graph: launching its thousands of kernels would take longer."""
        if not self._student.latent.is_cuda:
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
            self._set_price()
        elif self.stage == FIXED_AT:
            self.trim(self._budget)

    def _set_price(self) -> None:
        size = self._size()
        # An update starts from nothing, so its size rises at first.
        if self.stage <= STAGES // 10:
            self._largest = max(self._largest, size)
        ahead = max(0, math.log(self._largest / self._budget)) * max(0, 1 - self.stage / FITS_AT) ** 2
        before, self._error = self._error, math.log(size / self._budget) - ahead
        # Weights do not come back, so the price is damped and must not overshoot.
        change = self._error + 6 * (self._error - before) * (self.stage > 1)
        self._price.mul_(math.exp(min(max(change, -0.4), 0.4))).clamp_(0.02 / len(self._student.latent), 1)

    def trim(self, room: float) -> None:
        """Drop what the price has left over."""
        while (size := self._size()) > room and self._student.drop_smallest(0.7 * (1 - room / size) + 0.002):
            pass

    def _tensors(self) -> list[Tensor]:
        moments = (
            [] if self.stage == STAGES else [x for each in self._adam.state.values() for x in each.values()]
        )
        return [*self._student.state, self._price, *moments]

    def saved(self) -> dict[str, Any]:
        tensors = [each.detach().to("cpu", copy=True) for each in self._tensors()]
        return {"numbers": [self.stage, self._largest, self._error], "tensors": tensors}

    @torch.no_grad()
    def restore(self, saved: dict[str, Any]) -> None:
        """In place, since a CUDA graph holds the tensors' addresses."""
        self.stage, self._largest, self._error = saved["numbers"]
        for tensor, values in zip(self._tensors(), saved["tensors"], strict=True):
            tensor.copy_(values)
