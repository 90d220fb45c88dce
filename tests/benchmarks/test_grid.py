from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from matplotlib.image import imread

import pse_envs
from benchmarks.grid.models import load_model
from benchmarks.jumping.plots import compute_solve_rates
from benchmarks.registry import GRID
from tests.benchmarks.commands import TINY_GRID, flip_middle_byte, get_baseline_command, read_records, write_file

TINY = f"grid {TINY_GRID} --split validation"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("augment", ["randconv", pytest.param("shift", marks=pytest.mark.slow)])
def test_fast_preset_generalizes(run_command, augment, device):
    row = run_command(f"grid --augment {augment} --device {device} --split validation --first-seed 1000 --json").row
    assert row["train_solved_percent"][0] > 90
    assert row["validation_solved_percent"][0] > 90


@pytest.mark.parametrize(
    ("method", "augment", "colored", "expected"),
    [
        ("dropout-l2", "none", False, (4e-3, 4.3e-4, 0.3, None, None)),
        ("imitation", "none", False, (3.2e-3, 1e-5, 0, None, None)),
        ("pse", "none", False, (3.2e-3, 1e-5, 0, 1, 10)),
        ("pse", "none", True, (6e-3, 7e-5, 0, 0.5, 5)),
        ("imitation", "randconv", False, (7e-3, 0, 0, None, None)),
        ("imitation", "randconv", True, (5e-3, 0, 0, None, None)),
        ("pse", "randconv", False, (2.6e-3, 0, 0, 0.5, 5)),
        ("psm-l2", "randconv", False, (5e-4, 0, 0, None, 0.1)),
        ("bisim-cme", "randconv", False, (4.7e-4, 0, 0, 0.5, 0.1)),
        ("bisim-l2", "randconv", False, (1e-4, 0, 0, None, 1e-6)),
    ],
)
def test_paper_preset_has_the_published_values(method, augment, colored, expected):
    values = GRID.make_config(method, preset="paper", augment=augment, colored=colored).hyperparameters.to_dict()
    assert tuple(map(values.get, ("learning_rate", "l2", "dropout", "temperature", "alpha"))) == expected
    assert values["steps"] == 2000 * (18 * 56 * (1 + colored) // 256 + 1)


@pytest.mark.parametrize(("augment", "expected"), [("none", "cme-weighted"), ("randconv", "cme")])
def test_paper_preset_weights_the_loss_only_without_augmentation(augment, expected):
    assert GRID.make_config("pse", preset="paper", augment=augment).hyperparameters.contrastive.loss == expected


def test_json_has_one_line_for_each_config(run_command):
    options = "--method PSE,imitation pse --grid Random --augment ' shift' none --first-seed 5 --seeds 2"
    rows = run_command(f"grid {TINY_GRID} {options} --json").rows
    expected = [(method, augment) for augment in ("shift", "none") for method in ("pse", "imitation")]
    assert [(row["method"], row["augment"]) for row in rows] == expected
    for row in rows:
        assert row["seeds"] == [5, 6]
        assert [len(row[f"{split}_solved_percent"]) for split in ("train", "validation", "test")] == [2, 2, 2]
    for record in read_records():
        splits = gym.make("PSE/Jumping-Random-v0", split_seed=record["seed"]).unwrapped.splits
        for split, outcomes in record["outcomes"].items():
            assert tuple(map(tuple, outcomes["tasks"])) == splits[split]


def test_map_is_saved_again_only_for_other_seeds(run_command):
    def save_map(seed_count):
        run_command(f"{TINY} --seeds {seed_count}", save_figures=True)
        (path,) = Path().rglob("map.png")
        return path.stat().st_mtime_ns, imread(path).tobytes()

    one_seed, repeated, two_seeds, one_seed_again = map(save_map, (1, 1, 2, 1))
    assert repeated == one_seed
    assert two_seeds[1] != one_seed[1] == one_seed_again[1]


def test_validation_split_omits_test_scores(run_command):
    row = run_command(f"{TINY} --json --curves").row
    (record,) = read_records()
    expected_names = {"train_solved_percent", "validation_solved_percent"}
    assert {name for name in row if name.endswith("_percent")} == record["scores"].keys() == expected_names
    assert record["curve"].keys() == {"step", "loss", *expected_names}
    assert record["outcomes"].keys() == {"train", "validation"}


def test_table_has_the_published_figure_and_the_baseline(run_command):
    command = f"grid {TINY_GRID} --grid narrow --alpha 2 --first-seed 3"
    output = run_command(command)
    assert "52.4 (5.8)" in output.stdout
    assert "not the paper's hyperparameters" in output.stdout
    run_command(get_baseline_command(output))
    lines = run_command(command).stdout.splitlines()
    assert [line.split()[0] for line in lines if " narrow " in line] == ["pse", "imitation"]


@pytest.mark.parametrize(
    "options",
    [
        "--preset paper --method dropout-l2 --augment none",
        pytest.param("--preset paper --colored --eval-samples 1", marks=pytest.mark.slow),
    ],
)
def test_curves_do_not_change_training_and_saved_model_repeats_its_returns(run_command, options):
    command = f"{TINY} {options} --steps 3 --save-models"
    run_command(command)
    (path,) = Path().rglob("*.pt")
    content = path.read_bytes()
    assert "1 to do" in run_command(f"{command} --curves").stderr
    assert path.read_bytes() == content
    (record,) = read_records()
    assert record["curve"]["step"] == [1, 2, 3]
    scores = pse_envs.evaluate(*load_model(path), "train", frame_stack=2)
    assert scores.returns.tolist() == record["outcomes"]["train"]["returns"]


def test_seed_that_runs_again_for_its_model_keeps_its_curve(run_command):
    run_command(f"{TINY} --steps 2 --curves")
    assert "1 to do" in run_command(f"{TINY} --steps 2 --save-models").stderr
    assert read_records()[0]["curve"]["step"] == [1, 2]


@pytest.mark.parametrize("corrupt", [flip_middle_byte, lambda path: path.write_bytes(path.read_bytes()[:-30])])
def test_corrupt_model_is_not_loaded_and_is_trained_again(run_command, corrupt):
    command = f"{TINY} --steps 2 --hidden 256 --save-models"
    run_command(command)
    (path,) = Path().rglob("*.pt")
    content = path.read_bytes()
    corrupt(path)
    with pytest.raises(ValueError, match=r"seed-0000\.pt is corrupt"):
        load_model(path)
    assert "seed-0000.pt is corrupt" in run_command(command).stderr
    assert path.read_bytes() == content


def test_load_model_names_a_file_of_another_kind(tmp_path):
    torch.save([1], tmp_path / "notes.pt")
    with pytest.raises(ValueError, match=r"notes\.pt is not a \.pt file from --save-models"):
        load_model(tmp_path / "notes.pt")


def test_diverged_seed_is_reported_and_others_finish(run_command):
    output = run_command(f"{TINY} --method pse imitation --alpha 1e39 --json", status=1)
    assert [(row["seeds"], row["failed_seeds"]) for row in output.rows] == [([], [0]), ([0], [])]
    assert "DivergedError" in output.stderr


def test_ensembles_are_filled_with_the_missing_seeds(run_command):
    command = "grid --steps 2 --split validation --save-models --json"
    run_command(f"{command} --first-seed 1")
    assert run_command(f"{command} --seeds 4 --stack 2").row["seeds"] == [0, 1, 2, 3]
    seconds = [record["seconds"] for record in read_records()]
    assert seconds[0] == seconds[2] != seconds[3]
    paths = sorted(Path().rglob("*.pt"))
    assert max(path.stat().st_size for path in paths) < 1.1 * paths[1].stat().st_size
    assert len({next(load_model(path)[0].network.parameters()).sum().item() for path in paths}) == 4


@pytest.mark.parametrize(("options", "expected"), [("", (2, 50)), ("--jobs 8 --stack 10", (8, 10))])
def test_cuda_defaults_to_two_ensembles_of_50(run_command, monkeypatch, options, expected):
    received = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr("benchmarks.harness.cli.run_configs", lambda _, options: received.append(options) or [])
    monkeypatch.setattr("benchmarks.harness.cli.print_summary", lambda *_, **__: None)
    run_command(f"grid --device cuda {options}")
    assert (received[0].job_count, received[0].ensemble_size) == expected


def test_oracle_solves_the_trained_positions_and_is_labeled(run_command):
    output = run_command("grid --method bisim-transfer --grid wide narrow --augment none shift --json")
    assert [row["test_solved_percent"] for row in output.rows] == [[pytest.approx(4800 / 268)]] * 2
    assert "is an oracle" in output.stderr
    outcomes = read_records()[1]["outcomes"]["test"]
    assert outcomes["solved"] == [position % 5 == 0 for position, *_ in outcomes["tasks"]]


def test_custom_method_gets_only_training_tasks(run_command):
    source = """
        import pse_envs

        def train(demonstrations, env, seed):
            assert [episode["task"] for episode in demonstrations] == list(env.unwrapped.tasks)
            assert demonstrations[0]["observations"].shape == (56, 60, 60, 2)
            assert len(demonstrations) == 18 and list(env.unwrapped.splits) == ["train"]
            pse_envs.collect_demonstrations(env, "test")
    """
    write_file("method.py", source)
    assert "ValueError" in run_command("grid --method method.py --grid random", status=1).stderr
    assert not read_records()


def test_stateful_policy_is_reset_for_each_split(run_command):
    """The policy jumps at its seventh step, which solves the tasks with obstacle position 20."""
    source = """
        import numpy as np

        class Policy:
            def reset(self):
                self.step = 0

            def __call__(self, observations):
                self.step += 1
                return np.full(len(observations), int(self.step == 7))

        def train(demonstrations, env, seed):
            return Policy()
    """
    write_file("method.py", source)
    row = run_command("grid --method method.py --json").row
    assert row["train_solved_percent"] + row["test_solved_percent"] == pytest.approx([300 / 18, 800 / 268])


def test_task_file_sets_the_training_tasks_and_is_part_of_the_identity(run_command):
    write_file("my tasks.txt", "height,position\n10,20\n15,33")
    command = f"grid {TINY_GRID} --grid 'my tasks.txt' --save-models"
    assert "--grid 'my tasks.txt'" in get_baseline_command(run_command(command))
    (record,) = read_records()
    assert [task[:2] for task in record["outcomes"]["train"]["tasks"]] == [[20, 10], [33, 15]]
    assert len(record["outcomes"]["test"]["tasks"]) == 284
    assert len(load_model(next(Path().rglob("*.pt")))[1].unwrapped.tasks) == 2
    write_file("my tasks.txt", "20 10\n33 16")
    assert "1 to do" in run_command(command).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--grid huge", "wide, narrow, random"),
        ("--grid 'my tasks.txt'", "my tasks.txt"),
        ("--preset slow", "fast, paper"),
        ("--channels 4 0 4", "--channels must be from 1"),
        ("--channels 4 4", "--channels takes 3 values"),
        ("--loss triplet", "multi-positive, cme"),
        ("--pad 4", "needs --augment shift"),
        ("--method imitation --alpha 1", "needs --method pse"),
        ("--epsilon 1.5", "--epsilon must be from 0 to 1"),
        ("--mistakes expected", "needs an --epsilon"),
        ("--method imitation --epsilon 0.1", "needs --method pse"),
        ("--method bisim-transfer --curves", "takes gradient steps"),
        ("--method bisim-transfer --save-models", "trains a network"),
    ],
)
def test_invalid_option_prints_one_line(run_command, options, message):
    (line,) = run_command(f"grid {options}", status=2).stderr.splitlines()
    assert message in line


def test_solve_rate_counts_the_seeds_that_held_a_task_out():
    def make_outcomes(**splits):
        return {
            split: {"tasks": [(*cell, "white") for cell in solved], "solved": list(solved.values())}
            for split, solved in splits.items()
        }

    first = make_outcomes(train={(20, 10): True, (45, 12): True}, test={(21, 20): True})
    second = make_outcomes(train={(20, 10): False}, test={(21, 20): False, (45, 12): False})
    rates, training_fractions = compute_solve_rates([first, second], "test", "white")
    assert (rates[0, 0], rates[10, 1], rates[2, 25], np.isnan(rates).sum()) == (50, 50, 0, 283)
    assert (training_fractions[0, 0], training_fractions[2, 25], training_fractions.sum()) == (1, 0.5, 1.5)
