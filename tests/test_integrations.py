"""The examples of docs/integrations.md run against the real libraries."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

from pse_agents import PSEPPO, save_demonstrations
from tests.envs.cases import EXPERT_RETURN, make_state_env

ROOT = Path(__file__).parents[1]
BLOCKS = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/integrations.md").read_text(encoding="utf-8"), re.DOTALL)

pytestmark = pytest.mark.filterwarnings("ignore:`.*` is set to None")  # Minari asks for an author and other metadata.


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


def find_block(text):
    (block,) = [block for block in BLOCKS if text in block]
    return block


def run_example(code):
    Path("example.py").write_text(code, encoding="utf-8")
    return runpy.run_path("example.py", run_name="__main__")


def run_python(command):
    process = subprocess.run([sys.executable, *shlex.split(command)[1:]], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.slow
def test_export_example_trains_on_every_expert_step():
    pytest.importorskip("minari")
    variables = run_example(find_block("export_to_minari").replace(").learn(10_000)", ", n_epochs=1).learn(128)"))
    assert len(variables["dataset"]) == 18
    assert variables["model"].logger.name_to_value["pse/states"] == variables["dataset"].total_steps


@pytest.mark.slow
def test_data_collector_example_records_successes():
    pytest.importorskip("minari")
    dataset = run_example(find_block("DataCollector"))["dataset"]
    assert [episode.infos["is_success"][-1] for episode in dataset] == [True] * 4
    assert min(episode.rewards.sum() for episode in dataset) == EXPERT_RETURN


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("rl_zoo3"), reason="needs the zoo extra")  # Importing it patches Gymnasium.
def test_rl_zoo_trains_evaluates_and_resumes():
    Path("train.py").write_text(find_block("rl_zoo3.ALGOS"))
    Path("pse.yml").write_text(find_block("n_timesteps"))
    train, enjoy = find_block("rl_zoo3.enjoy").splitlines()
    train += " --n-timesteps 32 --eval-freq 32 --eval-episodes 2 --hyperparams n_envs:2 n_steps:16 batch_size:32"
    assert "eval_env_kwargs={'split': 'test'}" in run_python(train)
    path = Path("logs/ppo/PSE-Jumping-Wide-v0_1/PSE-Jumping-Wide-v0.zip")
    assert np.load(path.with_name("evaluations.npz"))["results"].shape == (1, 2)
    assert "Mean reward" in run_python(f"{enjoy} --n-timesteps 200")
    run_python(f"{train} --trained-agent {path}")
    model = PSEPPO.load(str(path).replace("v0_1", "v0_2"))
    assert (len(model.demonstrations), model.pse_every, model._pse_updates) == (18, 2, 2)


@pytest.mark.slow
def test_loop_runs_with_and_without_its_pse_lines():
    code = re.sub(r"(ITERATIONS|NUM_ENVS) = \d+", r"\1 = 2", find_block("make_vec"))
    variables = run_example(code)
    assert variables["projection"].weight.grad.any()
    reference = run_example(re.sub(r".*# PSE\n", "", code))
    assert "projection" not in reference
    assert not torch.equal(variables["encoder"][0].weight, reference["encoder"][0].weight)


def test_agent_loads_demonstrations_and_pairs_from_paths():
    episode = {"observations": np.zeros((2, 2), np.float32), "actions": [0, 1]}
    save_demonstrations("episodes.npz", [episode] * 3)
    save_demonstrations("pairs.npz", [(episode, episode | {"observations": np.float32([[0, 1], [0, 2]])})])
    model = PSEPPO(
        "MlpPolicy", make_state_env(), demonstrations="episodes.npz", pairs=Path("pairs.npz"), pse_shrinkage=0
    )
    assert (len(model.demonstrations), len(model.pairs)) == (3, 1)
    with pytest.raises(ValueError, match=r"demonstrations='expert-v0' is not a file.*minari\.load_dataset"):
        PSEPPO("MlpPolicy", make_state_env(), demonstrations="expert-v0")
