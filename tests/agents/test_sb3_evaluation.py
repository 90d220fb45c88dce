import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pse_envs
from pse_agents import PSEDQN, PSEPPO, SplitScoreCallback
from pse_agents.sb3.evaluation import plot_solved_map
from tests.agents.sb3_cases import get_weights, make_model, make_state_env


@pytest.mark.filterwarnings("ignore::pse_agents.PSEWarning")
@pytest.mark.parametrize("agent_class", [PSEPPO, pytest.param(PSEDQN, marks=pytest.mark.slow)])
def test_callback_logs_scores_and_map_without_changing_training(agent_class, tmp_path):
    callback = SplitScoreCallback(lambda policy, split: pse_envs.evaluate(policy, make_state_env(), split), every=40)
    model = make_model(agent_class, env=make_state_env(), tensorboard_log=str(tmp_path)).learn(96, callback)
    model.logger.close()
    assert torch.equal(get_weights(model), get_weights(make_model(agent_class, env=make_state_env()).learn(96)))

    events = EventAccumulator(model.logger.dir).Reload()
    logged_returns = events.Scalars("eval/validation_return")
    assert [event.step for event in logged_returns] == [step for step, _ in callback.history] == [0, 40, 80, 96]
    expected = pse_envs.evaluate(
        lambda states: model.predict(states, deterministic=True)[0], make_state_env(), "validation"
    )
    assert logged_returns[-1].value == pytest.approx(expected.mean_return)
    assert events.Scalars("eval/train_solved_percent")
    assert events.Images("eval/map")


def test_solved_map_masks_cells_without_tasks():
    scores = pse_envs.evaluate(lambda states: (states[:, 0] == -14).astype(int), make_state_env(), "train")
    cells = plot_solved_map({"train": scores}).axes[0].collections[0].get_array()
    assert cells.shape == (11, 26)
    assert cells.compressed().tolist() == [100] * 18
