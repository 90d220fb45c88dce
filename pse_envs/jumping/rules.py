"""The rules of the jumping task, written once over arrays and tabulated as a finite automaton.

x runs right and y runs up from the floor, in pixels. A rectangle's position is its lower left corner.
"""

from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pse_envs.jumping.grids import VALID_POSITIONS, Task

AGENT_WIDTH = 5
AGENT_HEIGHT = 10
OBSTACLE_WIDTH = 9
OBSTACLE_HEIGHT = 10
TWO_OBSTACLES = (20, 55)
EXIT = 56
JUMP_STEPS = 32
COLLISION_REWARD = -1
EXIT_REWARD = 100
FLOOR_CONTACT_REWARD = 100

RIGHT, JUMP, LEFT = range(3)
ACTION_NAMES = ("right", "jump", "left")

# An obstacle is solid, or else green: not yet touched, first touched from the air, or first touched from the floor.
SOLID, UNTOUCHED, AIR_CONTACT, FLOOR_CONTACT = range(4)

Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]


class Rules(NamedTuple):
    """The options that change the dynamics."""

    colored: bool = False
    left_action: bool = False
    finish_jump: bool = False
    two_obstacles: bool = False


class States(NamedTuple):
    """A batch of states. The floor's height is absent because it changes only the image."""

    position: Ints  # of the first obstacle
    contact: Ints  # SOLID, UNTOUCHED, AIR_CONTACT or FLOOR_CONTACT
    heading: Ints  # the last sideways move on the ground, which a jump keeps: 1, 0 or -1
    phase: Ints  # steps since take-off, 0 on the floor
    x: Ints

    @property
    def y(self) -> Ints:
        return np.minimum(self.phase, JUMP_STEPS - self.phase)


def get_obstacle_positions(position: Any, rules: Rules) -> tuple[Any, ...]:
    """Return the left edge of each obstacle that a task with this `position` has under `rules`."""
    return TWO_OBSTACLES if rules.two_obstacles else (position,)


def detect_overlap(states: States, rules: Rules) -> Bools:
    """Return whether the agent overlaps an obstacle in each of `states`, under `rules`."""
    overlaps_in_x = [
        (left - AGENT_WIDTH < states.x) & (states.x < left + OBSTACLE_WIDTH)
        for left in get_obstacle_positions(states.position, rules)
    ]
    return np.any(overlaps_in_x, axis=0) & (states.y < OBSTACLE_HEIGHT)


def advance_states(states: States, action: int, rules: Rules) -> States:
    """Return the successors of `states` one frame after `action`, under `rules`."""
    airborne = states.phase > 0
    ground_heading = (1, states.heading, -np.sign(states.x))[action]
    heading = np.where(airborne, states.heading, ground_heading)
    moved = states._replace(
        heading=heading,
        phase=(states.phase + (airborne | (action == JUMP))) % JUMP_STEPS,
        x=np.clip(states.x + heading, 0, EXIT),
    )
    touches = (states.contact == UNTOUCHED) & detect_overlap(moved, rules)
    contact = np.where(moved.y == 0, FLOOR_CONTACT, AIR_CONTACT)
    return moved._replace(contact=np.where(touches, contact, states.contact))


class Automaton:
    """Tables of the dynamics, indexed by state index (and action). Terminal states are absorbing.

    Args:
        rules: The options that change the dynamics.
    """

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.actions = range(3 if rules.left_action else 2)
        self._axes = (
            range(TWO_OBSTACLES[0], TWO_OBSTACLES[0] + 1) if rules.two_obstacles else VALID_POSITIONS,
            range(4 if rules.colored else 1),
            range(-1 if rules.left_action else 1, 2),
            range(JUMP_STEPS),
            range(EXIT + 1),
        )
        axes = (np.array(axis, np.int16) for axis in self._axes)
        states = States(*(field.ravel() for field in np.meshgrid(*axes, indexing="ij")))
        self.position = states.position
        self.x = states.x
        self.y = states.y

        crashed = (states.contact == SOLID) & detect_overlap(states, rules)
        exited = (states.x == EXIT) & ~crashed
        self.terminated = crashed | exited
        self.success = exited & np.isin(states.contact, (SOLID, FLOOR_CONTACT))

        # Tables are built action-major, where NumPy is fastest, and transposed at the end.
        moves = np.stack([self._get_index(advance_states(states, action, rules)) for action in self.actions])
        self._next_frame = np.where(self.terminated, np.arange(len(self.x)), moves)
        successors = self._next_frame
        if rules.finish_jump:
            for _ in range(JUMP_STEPS - 1):
                successors = np.where(self.y[successors] > 0, self._next_frame[RIGHT, successors], successors)

        collides = crashed[successors] | (states.contact[successors] != states.contact)
        reward = np.where(
            collides,
            COLLISION_REWARD + FLOOR_CONTACT_REWARD * (states.contact[successors] == FLOOR_CONTACT),
            self.x[successors] - self.x + EXIT_REWARD * exited[successors],
        )
        self.effective_action = (self.y == 0)[:, None] * np.array(self.actions)
        self.next_state = np.ascontiguousarray(successors.T)
        self.reward = np.ascontiguousarray(np.where(self.terminated, 0, reward).T, dtype=np.float64)

        initial_contacts = {False: SOLID, True: UNTOUCHED} if rules.colored else {False: SOLID}
        self._starts = {
            (position, is_green): int(self._get_index((get_obstacle_positions(position, rules)[0], contact, 1, 0, 0)))
            for position in VALID_POSITIONS
            for is_green, contact in initial_contacts.items()
        }

    def _get_index(self, states: tuple[Any, ...]) -> Any:
        offsets = [field - axis.start for field, axis in zip(states, self._axes, strict=True)]
        return np.ravel_multi_index(offsets, [len(axis) for axis in self._axes])

    def get_initial_state(self, task: Task) -> int:
        """Return the index of the initial state of `task`."""
        return self._starts[task.position, task.color == "green"]

    @cached_property
    def expert(self) -> Ints:
        """In each state, the action that solves the task in the fewest frames; RIGHT on ties and when none can."""
        frames_left = np.where(self.success, 0, np.inf).astype(np.float32)
        while True:
            by_action = 1 + frames_left[self._next_frame]
            improved = np.minimum(frames_left, by_action.min(axis=0))
            if np.array_equal(improved, frames_left):
                return by_action.argmin(axis=0)
            frames_left = improved

    def __reduce__(self) -> tuple[Any, ...]:
        return get_automaton, (self.rules,)


@cache
def get_automaton(rules: Rules) -> Automaton:
    """Return the automaton that all environments with these `rules` share, including copies and pickles."""
    return Automaton(rules)
