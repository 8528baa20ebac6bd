from collections import namedtuple
from types import SimpleNamespace

import pytest
import torch

from archwright.workers.tasks.model_outputs import extract_logits

LOGITS = torch.ones(2, 3)
AUXILIARY_LOGITS = torch.zeros(2, 3)
FEATURES = torch.zeros(2, 5)


@pytest.mark.parametrize(
    "output",
    [
        LOGITS,
        (LOGITS, AUXILIARY_LOGITS),
        (LOGITS, None),
        [FEATURES, LOGITS],
        namedtuple("Output", ["aux_logits", "logits"])(AUXILIARY_LOGITS, LOGITS),
        SimpleNamespace(loss=None, logits=LOGITS),
        {"aux": AUXILIARY_LOGITS, "out": LOGITS},
        {"embedding": FEATURES, "prediction": LOGITS},
    ],
)
def test_extract_logits_finds_the_main_logits(output):
    assert extract_logits(output, 3) is LOGITS


@pytest.mark.parametrize("output", [{"first": LOGITS, "second": AUXILIARY_LOGITS}, None])
def test_extract_logits_rejects_an_ambiguous_output(output):
    with pytest.raises(TypeError, match="the model returned"):
        extract_logits(output, 3)
