"""Files that earlier releases wrote, which are kept in `released`, still open and are not computed again."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import pse_envs
from benchmarks.grid.models import load_model as load_grid_model
from benchmarks.harness.migrations import list_released_settings, upgrade_settings
from benchmarks.harness.records import compute_digest
from benchmarks.harness.store import ResultDirectory
from benchmarks.harness.workspace import Workspace
from benchmarks.registry import DMC, GRID
from benchmarks.report.command import main as report
from benchmarks.rl.models import load_model as load_rl_model
from pse_agents import DrQ, load_demonstrations

RELEASED = Path(__file__).with_name("released")
GRID_PAPER = "grid --split validation --preset paper --steps 2 --channels 2 2 2 --hidden 4 --batch-size 8 --embedding 4"
DMC_SMALL = (
    "dmc --split validation --preset small --size 16 --batch-size 4 --episodes 1 --strides 2 2 --hidden 4 --filters 2 "
    "--control-steps 2000 --random-steps 120 --buffer-size 100 --checkpoint-episodes 1 "
    # The upgrade step for this preset.
    "--difficulty none --views 2 --target-encoder average --padding zeros --n-steps 1 --discount 0.99 --tau 0.01 "
    "--reward-coef 0"
)


@pytest.fixture
def run_on_released_results(run_command):
    shutil.copytree(RELEASED / "0.2.0/results", "results")
    return run_command


@pytest.fixture
def _skip_figures(monkeypatch):
    monkeypatch.setattr("benchmarks.report.page.save_figure", lambda *_: None)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("**/grid/*/*.pt")), ids=lambda path: path.parent.name)
def test_grid_model_repeats_its_returns(path):
    expected = json.loads(path.with_suffix(".json").read_text())["outcomes"]["train"]["returns"]
    assert pse_envs.evaluate(*load_grid_model(path), "train", frame_stack=2).returns.tolist() == expected


def test_rl_model_pickled_by_python_3_11_repeats_its_returns():
    expected = json.loads((RELEASED / "0.2.0/seed-0000.json").read_text())["outcomes"]["train"]["returns"]
    assert pse_envs.evaluate(*load_rl_model(RELEASED / "0.2.0/seed-0000.zip"), "train").returns.tolist() == expected


def test_demonstrations_load():
    episodes = load_demonstrations(RELEASED / "0.1.0/demonstrations.npz")
    assert [(episode["actions"].argmax(), episode["rewards"].sum()) for episode in episodes] == [(6, 156)] * 2


@pytest.mark.parametrize(
    "command", [f"{GRID_PAPER} --save-models", DMC_SMALL, "grid --split validation --method mine.py --resume"]
)
def test_finished_run_is_not_trained_again(run_on_released_results, command):
    shutil.copy(RELEASED / "0.2.0/mine.py", "mine.py")
    assert "1 already done, 0 to do" in run_on_released_results(command).stderr


@pytest.mark.slow
def test_drq_model_is_reused_under_other_evaluation_settings(run_on_released_results, monkeypatch):
    monkeypatch.delattr("benchmarks.dmc.reinforcement.train_drq")
    row = run_on_released_results(f"{DMC_SMALL} --checkpoint-episodes 7 --json").row
    expected = json.loads(next(RELEASED.glob("0.2.0/results/dmc/*/seed-0000.json")).read_text())["scores"]
    assert row["validation_return"] == pytest.approx([expected["validation_return"]], rel=0.05)


def test_checkpoint_is_found_under_another_interval(tmp_path):
    (stored,) = RELEASED.glob("0.2.0/results/dmc/*/seed-0000.json")
    settings = json.loads(stored.read_text())["settings"]
    settings["recipe"]["checkpoint_episodes"] = 25
    name = f"drq-cartpole-swingup-none-small-{compute_digest(settings)[:10]}"
    expected = tmp_path / "dmc" / name / "seed-0000.unfinished"
    expected.mkdir(parents=True)
    config = DMC.restore_config(upgrade_settings("dmc", settings))
    config = replace(config, overrides={**config.overrides, "checkpoint_episodes": 5})
    ResultDirectory.locate(config, tmp_path).create()
    assert Workspace(config, tmp_path, 0).path == expected


@pytest.mark.slow
def test_drq_resumes_from_a_format_1_checkpoint(run_on_released_results, monkeypatch):
    monkeypatch.setattr("benchmarks.dmc.estimate.check_runs", lambda *_: None)
    learn = DrQ.learn
    start_steps = []
    monkeypatch.setattr(
        DrQ,
        "learn",
        lambda self, *args, **kwargs: start_steps.append(self.num_timesteps) or learn(self, *args, **kwargs),
    )
    row = run_on_released_results(f"{DMC_SMALL} --first-seed 1 --json").row
    assert start_steps == [125]
    assert json.loads(Path(row["folder"], "seed-0001.json").read_text())["curve"]["step"] == [1000, 2000]


@pytest.mark.usefixtures("_skip_figures")
def test_report_shows_the_stored_settings_of_release_0_1(tmp_path):
    assert report([str(RELEASED / "0.1.0"), "--out", str(tmp_path)]) == 0
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "2 runs of 2 configurations" in page
    assert "(benchmark version 1)" in page
    assert "--approach-weight 1.0" in page


@pytest.mark.usefixtures("_skip_figures")
def test_report_separates_custom_runs_by_the_files_that_they_read(tmp_path):
    results = str(RELEASED / "0.2.0/results")
    assert report([results, "--out", str(tmp_path), "--pack"]) == 0
    page = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert len(set(re.findall(r"\(action\.txt \w+\)", page))) == 2
    assert report([results, str(tmp_path / "report"), "--out", str(tmp_path), "--pack"]) == 0
    assert (tmp_path / "report.md").read_text(encoding="utf-8") == page


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_colored_randconv_settings_without_colors_are_those_of_mixed_colors(preset):
    def list_stored_forms(colors):
        config = GRID.make_config("pse", preset=preset, colored=True, overrides={"colors": colors})
        return config.settings, list_released_settings("grid", config.settings, config.hyperparameters.to_dict())

    settings, stored_forms = list_stored_forms("mixed")
    released = settings | {"recipe": {name: value for name, value in settings["recipe"].items() if name != "colors"}}
    assert released in stored_forms
    assert upgrade_settings("grid", released) == settings
    assert released not in list_stored_forms("per-channel")[1]
