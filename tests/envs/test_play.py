import os
import subprocess
import sys

import gymnasium as gym
import pygame
import pytest

from pse_envs.play import loop
from pse_envs.play.__main__ import main
from tests.envs.cases import StepCountPolicy, make_state_env


@pytest.fixture
def run_script(monkeypatch):
    """Run the command with one key or a number of seconds for each frame, and return the last panel's text."""

    def run(script, *args, start=main):
        panels = []
        items = iter([*script, "escape"])
        render_frame = loop.Window.render_frame

        def record_panel(self, frame, lines):
            panels.append(lines)
            render_frame(self, frame, lines)

        def advance_script(self, fps):
            item = next(items)
            if isinstance(item, str):
                pygame.event.post(pygame.Event(pygame.KEYDOWN, key=pygame.key.key_code(item), unicode=""))
            return 0 if isinstance(item, str) else item

        monkeypatch.setattr(loop.Window, "render_frame", record_panel)
        monkeypatch.setattr(loop.Window, "limit_frame_rate", advance_script)
        assert not start(list(args))
        assert not pygame.display.get_init()
        return {label: text for label, text, _ in panels[-1]}

    return run


def test_step_mode_waits_for_keys(run_script):
    screen = run_script(["right"] * 16 + [0.1] * 9 + ["space"] + ["right"] * 45, "--task", "30", "10")
    assert (screen["Outcome"], screen["Score"], screen["You solved"]) == ("Solved", "156 after 56 steps", "1 of 1")


def test_retry_after_crash_resets_score(run_script):
    assert run_script(["right"] * 20)["Outcome"] == "Crashed"
    screen = run_script(["right"] * 20 + ["r"])
    assert (screen["Score"], screen["You solved"]) == ("0 after 0 steps", "0 of 1")


def test_real_time_starts_on_a_key_and_follows_the_speed(run_script):
    assert run_script([0.1] * 5, "--real-time")["Score"] == "0 after 0 steps"
    assert run_script(["m", "right"] + [0.0625] * 8)["Score"] == "4 after 4 steps"
    assert run_script(["m", "=", "right"] + [0.0625] * 8)["Score"] == "6 after 6 steps"
    assert run_script(["m", "-", "right"] + [0.0625] * 16)["Score"] == "5 after 5 steps"
    assert run_script(["m", "right"] + [0.0625] * 12 + ["up"] + [0.0625] * 110)["Outcome"] == "Solved"


def test_expert_episode_is_not_credited_to_user(run_script):
    screen = run_script(["e"] + [0.1] * 12, "coloredjumping-narrow-v0", "--speed", "60", "--task", "(30, 10, Green)")
    assert (screen["Outcome"], screen["Score"], screen["You solved"]) == ("Solved", "254 after 56 steps", "0 of 0")


def test_policy_receives_frame_stacks(run_script):
    env = gym.make("PSE/Jumping-Wide-v0", render_mode="rgb_array", obs_type="state")

    def start(_):
        loop.play(env, lambda stacks: (stacks[:, 0] == -15).astype(int), speed=60, frame_stack=2)

    assert run_script([0.1] * 12, start=start)["Outcome"] == "Solved"


def test_policy_is_reset_for_each_episode(run_script):
    env = make_state_env(render_mode="rgb_array", train_only=True)
    script = [0.1] * 3 + ["tab"] + [0.1] * 12
    assert run_script(script, start=lambda _: loop.play(env, StepCountPolicy(), speed=60))["Outcome"] == "Solved"


@pytest.mark.parametrize(
    ("keys", "task", "split"),
    [
        (["n"], "obstacle 20, floor 10, red", "train, task 2 of 36"),
        (["p"], "obstacle 45, floor 20, red", "train, task 36 of 36"),
        (["tab", "tab"], "obstacle 20, floor 11, green", "test, task 1 of 536"),
        (["d", "w", "c"], "obstacle 21, floor 11, red", "train, task not in it"),
        (["a"] * 9 + ["s"], "obstacle 14, floor 9, green", "train, task not in it"),
    ],
)
def test_keys_select_task(run_script, keys, task, split):
    screen = run_script(keys, "PSE/ColoredJumping-Wide-v0")
    assert (screen["Task"], screen["Split"]) == (task, split)


@pytest.mark.parametrize(
    ("args", "message"),
    [(["Pong"], "PSE/Jumping-Wide-v0"), (["--task", "5", "5"], "14 to 47"), (["--speed", "0"], "1 to 60")],
)
def test_invalid_argument_prints_one_line(args, message, capsys):
    assert main(args) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_missing_display_prints_error_without_traceback(tmp_path):
    if sys.platform != "linux":
        pytest.skip("other systems always have a display")
    display_variables = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    headless = {name: value for name, value in os.environ.items() if name not in display_variables}
    headless["XDG_RUNTIME_DIR"] = str(tmp_path)
    result = subprocess.run(
        [sys.executable, "-m", "pse_envs.play"], env=headless, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 2
    assert "no display was found" in result.stderr
    assert "Traceback" not in result.stderr
