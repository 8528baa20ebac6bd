"""The supported platforms and the CPU count."""

import os
import sys

import pytest

import archwright
from archwright.core import system
from tests.helpers.files import write_files


@pytest.mark.parametrize(
    ("cgroup_files", "expected_count"),
    [
        ({"pod/container/cpu.max": "max 100000\n"}, 8),
        ({"pod/container/cpu.max": "max 100000\n", "pod/cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_get_cpu_count_respects_affinity_and_cgroup_quotas(tmp_path, monkeypatch, cgroup_files, expected_count):
    write_files(tmp_path, cgroup_files | {"membership": "0::/pod/container\n"})
    monkeypatch.setattr(system, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(system, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    assert system.get_cpu_count() == expected_count


def test_run_rejects_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(archwright.InputError, match="Windows; use WSL"):
        archwright.run("job.yaml")
