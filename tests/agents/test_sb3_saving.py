import io
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from stable_baselines3 import PPO

import pse_envs
from pse_agents import PSEPPO
from tests.agents.sb3_cases import (
    JUMPING_ID,
    STEP_COUNT,
    STOCK_CLASSES,
    RandomEnv,
    compute_auxiliary_loss,
    for_each_agent_and_policy,
    get_logged_value,
    get_trajectories,
    get_weights,
    make_demonstrations,
    make_env,
    make_model,
)

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released" / "0.2.0"


@for_each_agent_and_policy
@pytest.mark.parametrize("self_collected", [False, True])
def test_loaded_model_resumes_with_same_loss(agent_class, policy, self_collected, tmp_path):
    demonstrations = None if self_collected else make_demonstrations(agent_class, policy)
    model = make_model(agent_class, policy, demonstrations=demonstrations, pse_temperature=0.3).learn(STEP_COUNT)
    model.save(tmp_path / "model")
    assert torch.equal(get_weights(STOCK_CLASSES[agent_class].load(tmp_path / "model")), get_weights(model))

    loaded = agent_class.load(tmp_path / "model", make_env(agent_class, policy))
    assert loaded.pse_options == model.pse_options
    assert compute_auxiliary_loss(loaded) == compute_auxiliary_loss(model)
    loaded.learn(STEP_COUNT, reset_num_timesteps=False, log_interval=None)
    assert get_logged_value(loaded, "updates") > get_logged_value(model, "updates")
    assert not torch.equal(loaded.projection.weight, model.projection.weight)


@pytest.mark.parametrize(
    ("file_name", "state_count", "projection_sum", "next_loss"),
    [("pseppo-demonstrations.zip", 33, 1.5199224, 3.2770927), ("pseppo-self-collected.zip", 117, 1.5230880, 3.4174929)],
)
def test_released_model_loads_and_resumes(file_name, state_count, projection_sum, next_loss):
    """The expected values are those that version 0.2.0 computed right after it saved the file."""
    model = PSEPPO.load(RELEASED_DIRECTORY / file_name, gym.make("CartPole-v1"), device="cpu")
    assert len(get_trajectories(model).actions) == state_count
    assert compute_auxiliary_loss(model).item() == pytest.approx(next_loss, rel=1e-5)
    assert get_logged_value(model.learn(128), "updates") == 4
    model.set_parameters(RELEASED_DIRECTORY / file_name)
    assert model.projection.weight.sum().item() == pytest.approx(projection_sum, rel=1e-5)


@pytest.mark.slow
def test_new_process_resumes_and_stock_load_does_not_import_pse(tmp_path):
    demonstrations = pse_envs.collect_demonstrations(JUMPING_ID)
    make_model(PSEPPO, "CnnPolicy", gym.make(JUMPING_ID), demonstrations=demonstrations).save(tmp_path / "model")
    code = f"""
import sys, stable_baselines3
stable_baselines3.PPO.load("model")
assert "pse_agents" not in sys.modules
import gymnasium, pse_agents
model = pse_agents.PSEPPO.load("model", gymnasium.make("{JUMPING_ID}")).learn(24)
print(*(model.logger.name_to_value[key] for key in ("pse/updates", "pse/states")))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split() == ["4", "1008"]


def test_load_opens_stock_model_with_pse_options(tmp_path):
    make_model(stock=True).save(tmp_path / "model")
    model = PSEPPO.load(tmp_path / "model", RandomEnv(), demonstrations=make_demonstrations(), pse_coef=2)
    assert model.pse_options.coef == 2
    assert get_logged_value(model.learn(24), "loss") > 0


def test_load_replaces_demonstrations_and_rejects_unknown_option(tmp_path):
    model = make_model(demonstrations=make_demonstrations())
    model.demonstrations = make_demonstrations()[:1]
    model.save(tmp_path / "model")
    assert len(model.demonstrations) == len(PSEPPO.load(tmp_path / "model").demonstrations) == 1
    assert PSEPPO.load(tmp_path / "model", demonstrations=None).demonstrations is None
    with pytest.raises(TypeError, match="unknown argument pse_coeff"):
        PSEPPO.load(tmp_path / "model", pse_coeff=0)


def test_load_without_reset_resumes_recording(tmp_path):
    model = make_model().learn(24)
    model.save(tmp_path / "model")
    loaded = PSEPPO.load(tmp_path / "model", model.env, force_reset=False).learn(24, reset_num_timesteps=False)
    assert get_logged_value(loaded, "episodes") > get_logged_value(model, "episodes")


@pytest.mark.parametrize("agent_class", STOCK_CLASSES)
@pytest.mark.parametrize("source_type", ["dict", "path", "file"])
def test_set_parameters_copies_projection_and_its_optimizer(agent_class, source_type, tmp_path):
    model = make_model(agent_class).learn(STEP_COUNT)
    source = {"dict": model.get_parameters(), "path": str(tmp_path / "model"), "file": io.BytesIO()}[source_type]
    if source_type != "dict":
        model.save(source)
    target = make_model(agent_class, seed=1)
    target.set_parameters(source)
    torch.testing.assert_close(target._get_projection_state()["projection"], model.projection.state_dict())
    expected_state = model._projection_optimizer.state_dict()["state"]
    torch.testing.assert_close(target._projection_optimizer.state_dict()["state"], expected_state)


def test_parameters_are_exchangeable_with_stock_model():
    model = make_model().learn(24)
    stock = make_model(stock=True, seed=1)
    stock.set_parameters(model.get_parameters())
    assert torch.equal(get_weights(stock), get_weights(model))
    model.set_parameters(stock.learn(24).get_parameters())
    assert torch.equal(get_weights(model), get_weights(stock))


def test_failed_save_keeps_previous_file(tmp_path, monkeypatch):
    model = make_model(demonstrations=make_demonstrations())
    model.save(tmp_path / "new_directory" / "model")
    expected_weights = get_weights(model)
    model.learn(24)

    def raise_disk_full(**_):
        raise OSError("No space left on device")

    monkeypatch.setattr("stable_baselines3.common.save_util.get_system_info", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        model.save(tmp_path / "new_directory" / "model")
    assert [path.name for path in (tmp_path / "new_directory").iterdir()] == ["model.zip"]
    assert torch.equal(get_weights(PPO.load(tmp_path / "new_directory" / "model")), expected_weights)
    assert len(model.demonstrations) == 4
