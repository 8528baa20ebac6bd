from contextlib import chdir

import pytest

from archwright import InputError
from archwright.controller.config import SearchSettings
from archwright.controller.local_parameter_server import LocalParameterServer
from archwright.controller.messages import Proposal, ProposalRequest
from archwright.controller.replica import Replica
from archwright.controller.strategies.policy.parameter_server import Shard
from tests.controller.helpers import build_space, create_result

CONDITIONAL_SPACE = build_space(choices={"a": [0, 1], "b": {"values": [0, 1], "when": {"a": 1}}})
PLUGIN_TEMPLATE = """
import numpy as np

from archwright.controller.messages import Proposal
from archwright.controller.strategies.base import Strategy


class ConstantStrategy(Strategy):
    def create_proposal(self, count, proposal_id):
        return {expression}
"""


def create_plugin_replica(directory, proposal_expression):
    (directory / "plugin.py").write_text(PLUGIN_TEMPLATE.format(expression=proposal_expression))
    with chdir(directory):
        return Replica(CONDITIONAL_SPACE, SearchSettings(strategy="plugin.py:ConstantStrategy"), LocalParameterServer())


@pytest.mark.parametrize("strategy", ["reinforce", "random", "evolution"])
def test_replicas_with_one_seed_sample_differently_for_different_proposal_ids(strategy):
    space = build_space(kind="conv", layers=3)
    search = SearchSettings(strategy=strategy)
    parameter_server = LocalParameterServer([Shard(space, search)])
    samples = set()
    for proposal_id in range(4):
        replica = Replica(space, search, parameter_server)
        samples.update(replica.create_proposal(ProposalRequest(proposal_id, count=4, observations=[])).samples)
    assert len(samples) == 16


def test_replica_converts_numpy_samples_to_tuples_of_int(tmp_path):
    replica = create_plugin_replica(tmp_path, "Proposal(np.array([[1, 0]]))")
    proposal = replica.create_proposal(ProposalRequest(0, count=1, observations=[]))
    assert repr(proposal.samples) == "[(1, 0)]"


def test_replica_adds_an_unseen_fallback_when_a_plugin_repeats_itself(tmp_path):
    replica = create_plugin_replica(tmp_path, "Proposal([(1, 0)])")
    observations = [create_result((1, 0), 1.0), create_result((1, 1), 1.0)]
    proposal = replica.create_proposal(ProposalRequest(0, count=1, observations=observations))
    assert proposal == Proposal([(1, 0)], fallback_samples=[(0, -1)])


@pytest.mark.parametrize(
    ("proposal_expression", "message"),
    [
        ("[(1, 0)]", "must return a Proposal"),
        ("Proposal([{'a': 1, 'b': 0}])", r"integer tokens.*space\.encode"),
        ("Proposal([(1,)])", "not in the space"),
        ("Proposal([(1, 2)])", "not in the space"),
        ("Proposal([(0, 0)])", "not in the space"),
        ("Proposal([], fallback_samples=[(1, -1)])", "not in the space"),
    ],
)
def test_replica_rejects_an_invalid_proposal_from_a_plugin(tmp_path, proposal_expression, message):
    replica = create_plugin_replica(tmp_path, proposal_expression)
    with pytest.raises(InputError, match=message):
        replica.create_proposal(ProposalRequest(0, count=1, observations=[]))
