import numpy as np
import pytest

from pse_agents.distractors import UnusablePairsError, find_distractor_coordinates

STATE_DIM = 3
DISTRACTOR_DIM = 12


def make_pairs(observe, task_count=2):
    """`observe` maps the states, the task's generator and a noise generator to the observations."""
    rng = np.random.default_rng(0)
    pairs = []
    for _ in range(16):
        states = rng.normal(size=STATE_DIM) + rng.normal(0, 0.2, (40, STATE_DIM)).cumsum(axis=0)
        tasks = rng.choice(task_count, 2, replace=False)
        pairs.append(tuple(observe(states, np.random.default_rng(task), rng) for task in tasks))
    return pairs


def mix_states(states, task_rng):
    return states @ task_rng.normal(size=(STATE_DIM, DISTRACTOR_DIM))


DISTRACTORS = {
    "linear": lambda states, task, noise: mix_states(states, task),
    "affine": lambda states, task, noise: mix_states(states, task) + task.normal(size=DISTRACTOR_DIM),
    "nearly equal": lambda states, task, noise: states[:, :1] + 0.01 * mix_states(states, task),
    "scaled copies": lambda states, task, noise: np.tile(states, 4) * task.uniform(0.5, 2, DISTRACTOR_DIM),
    "noisy linear": lambda states, task, noise: noise.normal(states[:, :1] + 0.1 * mix_states(states, task), 0.5),
    "tanh": lambda states, task, noise: np.tanh(mix_states(states, task)),
    "squares": lambda states, task, noise: mix_states(states, task) ** 2,
    "noise": lambda states, task, noise: noise.normal(size=(40, DISTRACTOR_DIM)),
    "random walk": lambda states, task, noise: noise.normal(size=(40, DISTRACTOR_DIM)).cumsum(axis=0),
    "constants": lambda states, task, noise: np.tile(task.normal(size=DISTRACTOR_DIM), (40, 1)),
}


@pytest.mark.parametrize("task_count", [2, 10])
@pytest.mark.parametrize("name", DISTRACTORS)
def test_distractors_are_found_at_any_scale_offset_and_index(name, task_count):
    order = np.random.default_rng(1).permutation(STATE_DIM + DISTRACTOR_DIM)
    scales = np.logspace(-6, 6, len(order))

    def observe(states, task, noise):
        return (np.hstack([states, DISTRACTORS[name](states, task, noise)])[:, order] + 100) * scales

    np.testing.assert_array_equal(find_distractor_coordinates(make_pairs(observe, task_count)), order >= STATE_DIM)


@pytest.mark.parametrize(
    "measure",
    [
        lambda states, task, noise: noise.normal(states, 0.1),
        lambda states, task, noise: noise.normal(states, [0, 0, 0.3]),
        lambda states, task, noise: states + np.array([0, 0, task.normal()]),
        lambda states, task, noise: states * np.array([1, 1, task.uniform(0.5, 2)]),
        lambda states, task, noise: noise.normal(states + np.array([0, 0, task.normal(0, 0.2)]), [0, 0, 0.05]),
    ],
    ids=["noise in all", "noise in one", "offset", "gain", "bias and noise"],
)
def test_imperfect_measurements_of_state_are_not_distractors(measure):
    pairs = make_pairs(lambda states, task, noise: np.hstack([measure(states, task, noise), mix_states(states, task)]))
    assert find_distractor_coordinates(pairs).tolist() == [False] * STATE_DIM + [True] * DISTRACTOR_DIM


def test_rescaled_measurement_does_not_hide_distractors_that_contain_it():
    weights = np.random.default_rng(1).normal(size=(STATE_DIM, DISTRACTOR_DIM))

    def observe(states, task, noise):
        return np.hstack([states @ weights + 20 * task.normal(), states * [1, 1, task.uniform(0.8, 1.2)]])

    assert find_distractor_coordinates(make_pairs(observe)).tolist() == [True] * DISTRACTOR_DIM + [False] * STATE_DIM


def test_equal_pairs_have_no_distractors():
    assert not find_distractor_coordinates(make_pairs(lambda states, task, noise: states * [0, 1, 2])).any()


def test_pairs_with_no_invariant_coordinate_raise_unless_other_inputs_exist():
    pairs = make_pairs(lambda states, task, noise: np.hstack([np.ones((40, 1)), mix_states(states, task)]))
    with pytest.raises(UnusablePairsError, match="every coordinate that varies"):
        find_distractor_coordinates(pairs)
    assert find_distractor_coordinates(pairs, has_other_inputs=True).tolist() == [False] + [True] * DISTRACTOR_DIM
