from copy import deepcopy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, PPO, TD3
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from torch import nn

from pse_agents import PSEDQN, PSEPPO, PSESAC, PSEMixin, PSEWarning, contrastive_metric_loss, greedy_policy
from pse_agents import policy_similarity_metric as compute_psm
from tests.agents.sb3_cases import (
    DEFAULT_KWARGS,
    OFF_POLICY_KWARGS,
    STEP_COUNT,
    RandomEnv,
    get_logged_value,
    get_weights,
    make_model,
    make_random_vec_env,
)

pytestmark = pytest.mark.filterwarnings("error::pse_agents.PSEWarning")


class PSEA2C(PSEMixin, A2C): ...


class PSETD3(PSEMixin, TD3): ...


class PSEQRDQN(PSEMixin, QRDQN): ...


class PSEMaskablePPO(PSEMixin, MaskablePPO): ...


class PSERecurrentPPO(PSEMixin, RecurrentPPO): ...


class MaskedEnv(RandomEnv):
    def action_masks(self):
        return np.array([True, True, False])


class CustomExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space, first_layer):
        super().__init__(observation_space, 8)
        self.layers = nn.Sequential(deepcopy(first_layer), nn.Linear(3, 8), nn.LayerNorm(8))

    def forward(self, observations):
        return self.layers(observations / 10)


AGENT_KWARGS = DEFAULT_KWARGS | {
    PSEA2C: {},
    PSETD3: OFF_POLICY_KWARGS,
    PSEQRDQN: OFF_POLICY_KWARGS,
    PSEMaskablePPO: DEFAULT_KWARGS[PSEPPO],
}


def make_pairs(is_continuous=False, scale=1, count=3):
    """Coordinate 1 of 3 is the distractor."""
    rng = np.random.default_rng(0)
    pairs = []
    for _ in range(count):
        states = rng.uniform(-1, 1, (10, 3)).astype(np.float32)
        actions = rng.uniform(-1, 1, (10, 2)) if is_continuous else rng.integers(2, size=10)
        pairs.append(
            tuple({"observations": states * [1, 0, 1] + [0, scale * task, 0], "actions": actions} for task in (0.5, 1))
        )
    return pairs


def make_agent(agent_class, **kwargs):
    is_continuous = agent_class in (PSESAC, PSETD3)
    env = MaskedEnv(action_space=spaces.Box(-2, 2, (2,)) if is_continuous else None)
    defaults = {"pairs": make_pairs(is_continuous), "seed": 0, "policy_kwargs": {"net_arch": [16]}, "device": "cpu"}
    return agent_class("MlpPolicy", env, **AGENT_KWARGS[agent_class] | defaults | kwargs)


def list_zero_columns(model):
    """Return the indices of the zero columns of each linear layer that has any."""
    layers = [module for module in model.policy.modules() if isinstance(module, nn.Linear)]
    columns = [torch.where(~layer.weight.any(dim=0))[0].tolist() for layer in layers]
    return [indices for indices in columns if indices]


@pytest.mark.parametrize(
    ("agent_class", "network_count"),
    [(PSEPPO, 2), (PSEDQN, 2), (PSESAC, 5), (PSEA2C, 2), (PSETD3, 6), (PSEQRDQN, 2), (PSEMaskablePPO, 2)],
)
def test_shrinkage_zeroes_distractor_column_of_every_network(agent_class, network_count):
    model = make_agent(agent_class).learn(STEP_COUNT)
    assert list_zero_columns(model) == [[1]] * network_count
    assert get_logged_value(model, "distractors") == 1
    assert get_logged_value(model, "updates") == 0


@pytest.mark.parametrize("agent_class", AGENT_KWARGS)
def test_options_off_match_stock_and_loss_on_pairs_changes_policy(agent_class, tmp_path):
    model = make_agent(agent_class, pse_shrinkage=0).learn(STEP_COUNT)
    stock_class = agent_class.__bases__[1]
    kwargs = AGENT_KWARGS[agent_class] | {"seed": 0, "policy_kwargs": {"net_arch": [16]}, "device": "cpu"}
    stock = stock_class("MlpPolicy", MaskedEnv(action_space=model.action_space), **kwargs).learn(STEP_COUNT)
    assert torch.equal(get_weights(model), get_weights(stock))
    model = make_agent(agent_class, pse_shrinkage=0, pse_coef=1).learn(STEP_COUNT)
    assert not torch.equal(get_weights(model), get_weights(stock))
    model.save(tmp_path / "model")
    for model_class in (agent_class, stock_class):
        assert torch.equal(get_weights(model_class.load(tmp_path / "model", device="cpu")), get_weights(model))


def test_equal_pairs_match_stock():
    model = make_model(pairs=make_pairs(scale=0)).learn(STEP_COUNT)
    assert torch.equal(get_weights(model), get_weights(make_model(stock=True).learn(STEP_COUNT)))


def test_shuffled_pairs_warn_and_match_stock():
    pairs = [(first, second | {"observations": second["observations"][::-1]}) for first, second in make_pairs()]
    with pytest.warns(PSEWarning, match="shrinkage is not applied"):
        model = make_model(pairs=pairs)
    assert torch.equal(get_weights(model.learn(24)), get_weights(make_model(stock=True).learn(24)))


@pytest.mark.parametrize(("train_freq", "gradient_steps"), [(1, 1), (8, 8)])
def test_partial_shrinkage_is_per_gradient_step(train_freq, gradient_steps):
    kwargs = {"train_freq": train_freq, "gradient_steps": gradient_steps, "learning_starts": 0, "learning_rate": 0}
    model = make_agent(PSEDQN, pse_shrinkage=0.1, **kwargs)
    expected = model.q_net.q_net[0].weight.detach() * torch.tensor([1, 0.9 ** (1 + 16), 1])
    torch.testing.assert_close(model.learn(16).q_net.q_net[0].weight, expected)


@pytest.mark.parametrize(
    "wrap", [lambda env: VecNormalize(VecFrameStack(env, 2)), lambda env: VecFrameStack(VecNormalize(env), 2)]
)
def test_shrinkage_covers_each_frame_although_vec_normalize_would_clip_the_pairs(wrap):
    model = make_model(env=wrap(make_random_vec_env()), pairs=make_pairs(scale=1000)).learn(24)
    assert list_zero_columns(model) == [[1, 4]] * 2


def test_shrinkage_covers_dict_keys_and_every_category_of_a_discrete_distractor():
    space = spaces.Dict(task=spaces.Discrete(50), vector=spaces.Box(-1, 1, (3,)))
    pairs = [
        [
            episode | {"observations": {"vector": episode["observations"], "task": np.full(10, task)}}
            for task, episode in enumerate(pair)
        ]
        for pair in make_pairs()
    ]
    model = make_model(PSEPPO, "MultiInputPolicy", RandomEnv(space), pairs=pairs).learn(24)
    assert list_zero_columns(model) == [[*range(50), 51]] * 2


@pytest.mark.parametrize("is_shared", [False, True])
def test_shrinkage_finds_first_linear_layer_of_custom_extractor(is_shared):
    policy_kwargs = {
        "features_extractor_class": CustomExtractor,
        "features_extractor_kwargs": {"first_layer": nn.BatchNorm1d(3)},
        "share_features_extractor": is_shared,
    }
    model = make_model(pairs=make_pairs(), policy_kwargs=policy_kwargs).learn(24)
    assert list_zero_columns(model) == [[1]] * (1 if is_shared else 2)


def test_extractor_that_mixes_coordinates_raises_unless_shrinkage_is_off():
    policy_kwargs = {
        "features_extractor_class": CustomExtractor,
        "features_extractor_kwargs": {"first_layer": nn.LayerNorm(3)},
    }
    with pytest.raises(ValueError, match=r"policy\.features_extractor\.layers\.1 mix .*pse_shrinkage=0"):
        make_model(pairs=make_pairs(), policy_kwargs=policy_kwargs)
    make_model(pairs=make_pairs(), policy_kwargs=policy_kwargs, pse_shrinkage=0)


def test_parametrized_input_layer_raises_value_error():
    policy_kwargs = {
        "features_extractor_class": CustomExtractor,
        "features_extractor_kwargs": {"first_layer": nn.utils.parametrizations.weight_norm(nn.Linear(3, 3))},
    }
    with pytest.raises(ValueError, match="computed from other parameters"):
        make_model(pairs=make_pairs(), policy_kwargs=policy_kwargs)


def test_recurrent_policy_raises_type_error():
    with pytest.raises(TypeError, match="is recurrent"):
        PSERecurrentPPO("MlpLstmPolicy", RandomEnv(), pairs=make_pairs())


def test_load_keeps_pairs_and_shrinkage(tmp_path):
    model = make_model(pairs=make_pairs()).learn(24)
    model.save(tmp_path / "model")
    loaded = PSEPPO.load(tmp_path / "model", RandomEnv()).learn(24)
    np.testing.assert_equal(loaded.pairs, model.pairs)
    assert loaded.pse_options == model.pse_options
    assert list_zero_columns(loaded) == [[1]] * 2
    assert not list_zero_columns(PSEPPO.load(tmp_path / "model", RandomEnv(), pairs=None).learn(24))
    observations = np.random.default_rng(0).normal(size=(50, 3))
    policy = greedy_policy(PPO.load(tmp_path / "model"))
    np.testing.assert_array_equal(policy(observations * [1, 1000, 1]), greedy_policy(model)(observations))


def test_pairs_take_effect_when_given_to_load_or_assigned(tmp_path):
    make_model(PSEDQN, stock=True).save(tmp_path / "model")
    assert list_zero_columns(PSEDQN.load(tmp_path / "model", RandomEnv(), pairs=make_pairs()).learn(32)) == [[1]] * 2
    model = make_model()
    model.pairs = make_pairs()
    assert list_zero_columns(model.learn(24)) == [[1]] * 2


def test_loss_on_pairs_is_cme_with_psm_between_partners():
    ((first, second),) = pairs = make_pairs(count=1)
    model = make_model(pairs=pairs, pse_coef=1, pse_shrinkage=0, n_epochs=1, batch_size=24)
    embeddings = [
        model.projection(model.policy.mlp_extractor.policy_net(torch.tensor(episode["observations"]).float()))
        for episode in (first, second)
    ]
    distances = compute_psm(first["actions"], second["actions"], 0.9)
    expected = contrastive_metric_loss(*embeddings, distances, temperature=0.7, beta=0.1).item()
    assert get_logged_value(model.learn(24), "loss") == pytest.approx(expected, rel=1e-4)


def test_multi_positive_loss_on_pairs_has_each_partner():
    model = make_model(pairs=make_pairs(), pse_coef=1, pse_loss="multi-positive", pse_batch_size=4).learn(24)
    assert get_logged_value(model, "nearest_similarity") == pytest.approx(1)


def test_demonstrations_get_the_loss_and_pairs_the_shrinkage():
    model = make_model(pairs=make_pairs(), demonstrations=[make_pairs()[0][0]]).learn(24)
    assert (get_logged_value(model, "episodes"), get_logged_value(model, "updates")) == (1, 4)
    assert list_zero_columns(model) == [[1]] * 2


EPISODE = {"observations": np.zeros((2, 3)), "actions": [0, 1]}


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"pairs": []}, "at least one pair"),
        ({"pairs": [EPISODE, EPISODE]}, "pair 0 must be two episodes"),
        ({"pairs": [(EPISODE, {})]}, "pair 0: episode 1 must be a mapping"),
        ({"pairs": [(EPISODE, make_pairs()[0][0])]}, "pair 0 have 2 and 10 steps"),
        ({"pairs": [(EPISODE, EPISODE | {"observations": np.zeros((2, 4))})]}, r"episode 1 of pair 0 .*\(4,\)"),
        ({"pse_shrinkage": 2}, "pse_shrinkage must be from 0 to 1"),
        ({"pse_filter": "no"}, "pse_filter must be True or False"),
    ],
)
def test_invalid_pairs_or_option_raises_value_error(kwargs, message):
    with pytest.raises(ValueError, match=message):
        make_model(**kwargs)
