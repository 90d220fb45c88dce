"""Slow reference implementations that share no code with `pse_envs`."""

import numpy as np


class ReferenceSimulator:
    """The jumping task, pixel by pixel."""

    def __init__(self, task, left_action=False, finish_jump=False, two_obstacles=False):
        position, self.floor, self.color = task
        self.obstacles = [20, 55] if two_obstacles else [position]
        self.finish_jump = finish_jump
        self.x = 0
        self.y = 0
        self.direction = 1
        self.jump_offsets = []
        self.has_contact = False
        self.has_floor_contact = False

    def is_colliding(self):
        body = {(self.x + i, self.y + j) for i in range(5) for j in range(10)}
        return any((left + i, j) in body for left in self.obstacles for i in range(9) for j in range(10))

    def advance_jump(self):
        self.x = max(0, self.x + self.direction)
        self.y += self.jump_offsets.pop(0)

    def step(self, action):
        """Return the reward, whether the episode terminated, and whether it succeeded."""
        previous_x = self.x
        if self.jump_offsets or action == 1:
            self.jump_offsets = self.jump_offsets or [1] * 16 + [-1] * 16
            self.advance_jump()
        else:
            self.direction = 1 if action == 0 else -1 if self.x else 0
            self.x += self.direction
        while self.finish_jump and self.jump_offsets and not self.is_colliding() and self.x < 56:
            self.advance_jump()

        if self.is_colliding() and self.color != "green":
            return -1, True, False
        if self.is_colliding() and not self.has_contact:
            self.has_contact = True
            self.has_floor_contact = self.y == 0
            return 99 if self.has_floor_contact else -1, False, False
        if self.x == 56:
            return self.x - previous_x + 100, True, self.has_floor_contact or self.color != "green"
        return self.x - previous_x, False, False

    def render_frame(self):
        canvas = np.zeros((80, 80, 1 if self.color == "white" else 3), np.uint8)
        canvas[self.floor + self.y :][:10, self.x : self.x + 5] = 255
        pixel = {"white": 128, "red": (128, 0, 0), "green": (0, 128, 0)}[self.color]
        for left in self.obstacles:
            canvas[self.floor :][:10, left : left + 9] = pixel
        canvas[[0, 59, self.floor]] = 255
        canvas[:, [0, 59]] = 255
        return canvas[:60, :60][::-1]


def run_reference_episode(env, policy, task, seed=0):
    """Return the observations, actions and rewards of one episode in `env` itself, and the last info."""
    observation, _ = env.reset(seed=seed, options={"task": task})
    episode = {"observations": [], "actions": [], "rewards": []}
    while True:
        episode["observations"].append(np.array(observation))
        episode["actions"].append(policy(np.array([observation]))[0])
        observation, reward, terminated, truncated, info = env.step(episode["actions"][-1].copy())
        episode["rewards"].append(reward)
        if terminated or truncated:
            return episode, info


def compute_reference_returns(env, policy, tasks, seed=0):
    episodes = [run_reference_episode(env, policy, task, seed + index)[0] for index, task in enumerate(tasks)]
    return [sum(episode["rewards"]) for episode in episodes]
