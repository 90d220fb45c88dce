"""Rules that let tasks pass through Gymnasium's `ArrayConversion` wrappers, such as `NumpyToTorch`.

Those wrappers convert everything in `info` and in the reset options. Without these rules, they replace a string by the
`repr` of a generator, and raise on the object arrays in which `SyncVectorEnv` batches tasks and final observations.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.wrappers.array_conversion import array_conversion

from pse_envs.jumping.grids import Task

_convert_iterable = array_conversion.dispatch(Iterable)


@array_conversion.register(str)
@array_conversion.register(Task)
def _keep_value(value: Any, xp: Any, device: Any = None) -> Any:
    return value


@array_conversion.register(Iterable)  # Gymnasium dispatches arrays as iterables.
def _convert_object_array(value: Any, xp: Any, device: Any = None) -> Any:
    if not (isinstance(value, np.ndarray) and value.dtype == object):
        return _convert_iterable(value, xp, device)
    converted = np.empty(value.shape, object)
    for index, element in np.ndenumerate(value):
        converted[index] = array_conversion(element, xp, device)
    return converted
