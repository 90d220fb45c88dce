"""A Gymnasium vector environment as an SB3 VecEnv."""

import time
from itertools import compress
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from numpy.typing import NDArray
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from pse_agents.sb3.effective_actions import EFFECTIVE_ACTION


class GymnasiumVecEnv(VecEnv):
    """Gives SB3 the steps of `envs`, as `make_vec_env` would give those of single environments with `Monitor`.

    Attributes are those of the whole vector environment: a sub-environment has none of its own.

    Args:
        envs: A vector environment with NumPy observations and same-step autoreset.

    Raises:
        ValueError: If `envs` is not one.
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(envs, VectorEnv) or envs.metadata.get("autoreset_mode") is not AutoresetMode.SAME_STEP:
            raise ValueError(
                "envs must be a Gymnasium vector environment with same-step autoreset: for a PSE id, use "
                'gym.make_vec(env_id, num_envs, autoreset_mode="SameStep")'
            )
        self.vector_env = envs
        # SB3 cannot see whether a wrapper inside these changes the action.
        self._hides_wrappers = isinstance(envs, VectorWrapper | SyncVectorEnv | AsyncVectorEnv)
        self._actions: NDArray[Any] | None = None
        self._returns = np.zeros(envs.num_envs)
        self._lengths = np.zeros(envs.num_envs, int)
        self._start_time = time.time()
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Any:
        """Start new episodes with the values of `seed` and `set_options`, and return the observations.

        Raises:
            ValueError: If the options differ between sub-environments.
        """
        if any(options != self._options[0] for options in self._options):
            raise ValueError("set_options must give all sub-environments the same options")
        seeds: Any = None if self._seeds[0] is None else self._seeds
        observations, infos = self.vector_env.reset(seed=seeds, options=self._options[0] or None)
        self.reset_infos = _split_infos(infos, slice(None), self.num_envs)
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = 0
        self._lengths[:] = 0
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        """Store `actions` for `step_wait`."""
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        """Return the observations, rewards, done flags and infos of the stored actions."""
        observations, rewards, terminated, truncated, batched_infos = self.vector_env.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        dones = terminated | truncated
        batched_final_infos = batched_infos.pop("final_info", {})
        final_observations = batched_infos.pop("final_obs", None)
        infos = _split_infos(batched_infos, slice(None), self.num_envs)
        done_indices = dones.nonzero()[0]
        final_infos = _split_infos(batched_final_infos, done_indices, len(done_indices))
        for index, info in zip(done_indices.tolist(), final_infos, strict=True):
            self.reset_infos[index] = infos[index]
            infos[index] = info
            info["terminal_observation"] = final_observations[index]
            info["episode"] = {
                "r": round(float(self._returns[index]), 6),
                "l": int(self._lengths[index]),
                "t": round(time.time() - self._start_time, 6),
            }
            self._returns[index] = 0
            self._lengths[index] = 0
        for info, is_truncated in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = is_truncated
        if self._hides_wrappers:
            for info in infos:
                info.pop(EFFECTIVE_ACTION, None)
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        """Close the vector environment."""
        self.vector_env.close()

    def get_images(self) -> Any:
        """Return a frame of each sub-environment."""
        return self.vector_env.render()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return the vector environment's attribute `attr_name`, once for each of `indices`."""
        return [getattr(self.vector_env.unwrapped, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Raise NotImplementedError, since a sub-environment has no attributes."""
        raise NotImplementedError(f"GymnasiumVecEnv cannot set {attr_name} of a sub-environment: use its vector_env")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Raise NotImplementedError, since a sub-environment has no methods."""
        raise NotImplementedError(f"GymnasiumVecEnv cannot call {method_name} of a sub-environment: use its vector_env")

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        """Return, for each of `indices`, whether `wrapper_class` is `Monitor`, whose `info` this class adds."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


def _split_infos(batched_infos: dict[str, Any], rows: slice | NDArray[np.intp], row_count: int) -> list[dict[str, Any]]:
    """Return the `info` of the sub-environments `rows`. Gymnasium's `DictInfoToList` is several times slower."""
    infos: list[dict[str, Any]] = [{} for _ in range(row_count)]
    for key, values in batched_infos.items():
        if key.startswith("_"):
            continue
        if isinstance(values, dict):
            values = _split_infos(values, rows, row_count)
        else:
            values = values[rows].tolist() if values.ndim == 1 else values[rows]
        mask = batched_infos.get(f"_{key}")
        items = zip(infos, values, strict=True)
        for info, value in items if mask is None else compress(items, mask[rows].tolist()):
            info[key] = value
    return infos
