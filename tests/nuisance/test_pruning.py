import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from geonudge.nuisance.network import Network
from geonudge.nuisance.pruning import layers_of, pruned


def random_network(seed, inputs):
    torch.manual_seed(seed)
    network = Network.new(inputs, [12, 12, 2], 1, seed)
    network.layers[-1].normal_(0, 0.3)
    return network


def cut(network, inputs, allowance):
    layers = layers_of(network, inputs, 1.0)
    kept = [layer.needed(allowance / 3) for layer in layers]
    after = pruned(network, layers, kept).predict(inputs[:, kept[0]].numpy())
    return kept, np.square(after - network.predict(inputs.numpy())).sum(axis=2).mean()


@given(st.integers(0, 999))
def test_copies_constants_and_idle_inputs_go_at_no_cost(seed):
    own = np.random.default_rng(seed).normal(5, 2, (2000, 4))
    inputs = torch.tensor(np.column_stack([own, own[:, 0] - 3 * own[:, 1], 0 * own[:, 0]])).float()
    network = random_network(seed, inputs)
    network.layers[0][:, 3] = 0
    kept, error = cut(network, inputs, 3e-5)
    assert len(kept[0]) == 3 and not {3, 5} & set(kept[0])
    assert error < 1e-4


@pytest.mark.parametrize("allowance", [0.003, 0.03])
@pytest.mark.parametrize("seed", range(3))
def test_the_error_is_about_what_was_allowed(seed, allowance):
    inputs = torch.tensor(np.random.default_rng(seed).normal(size=(4000, 20)).cumsum(1)).float()
    kept, error = cut(random_network(seed, inputs), inputs, allowance)
    assert sum(map(len, kept)) < 40
    assert allowance / 10 < error < 2 * allowance
