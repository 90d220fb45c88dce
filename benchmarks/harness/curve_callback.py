"""The learning curve of an SB3 agent. Only training functions import this module, since it imports PyTorch."""

from stable_baselines3.common.callbacks import BaseCallback

from benchmarks.harness.context import CURVE_POINT_COUNT, RunContext
from benchmarks.harness.device import check_finite
from pse_agents import greedy_policy


class CurveCallback(BaseCallback):
    """Adds a point to the learning curve after each tenth of `step_count` steps, and when training ends."""

    def __init__(self, run_context: RunContext, step_count: int) -> None:
        super().__init__()
        self._run_context = run_context
        self._step_count = step_count
        self._point_count = 0

    def _on_step(self) -> bool:
        fraction = self.num_timesteps / self._step_count
        self._run_context.report_progress(fraction)
        if self._point_count + 1 <= fraction * CURVE_POINT_COUNT < CURVE_POINT_COUNT:
            self._add_point()
        return True

    def _on_training_end(self) -> None:
        self._add_point()

    def _add_point(self) -> None:
        check_finite(self.model.policy)
        self._run_context.add_curve_point(self.num_timesteps, greedy_policy(self.model))
        self._point_count += 1
