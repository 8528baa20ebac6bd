from types import SimpleNamespace

import pytest
import torch
from torch import nn

from archwright.workers.profiling import latency


@pytest.fixture
def two_threads():
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(original_thread_count)


def test_measure_latency_ms_returns_the_median(monkeypatch):
    start_and_end_times = iter([0, 0.5, 1, 1.002, 2, 2.001])
    monkeypatch.setattr(latency, "time", SimpleNamespace(thread_time=lambda: next(start_and_end_times)))
    assert latency.measure_latency_ms(nn.Identity(), (torch.ones(1),), repeat_count=3) == 2


def test_measure_latency_ms_uses_one_thread_temporarily(two_threads):
    thread_counts = []
    module = nn.Identity()
    module.register_forward_hook(lambda *arguments: thread_counts.append(torch.get_num_threads()))

    latency.measure_latency_ms(module, (torch.ones(1),), repeat_count=2)

    assert thread_counts == [1, 1]
    assert torch.get_num_threads() == 2
