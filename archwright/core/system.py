"""The supported platforms, and the CPUs that are available to this process."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from archwright.core.errors import InputError

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def require_supported_platform() -> None:
    """Raise `InputError` on Windows, which lacks the process groups and file locks that jobs rely on."""
    if sys.platform.startswith("win"):
        raise InputError("Archwright's jobs don't run on Windows; use WSL 2 or a Linux container")


def get_cpu_count() -> int:
    """Return the number of CPUs that this process can use under its affinity mask and its cgroup quotas."""
    cpu_count = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cpu_count = len(os.sched_getaffinity(0))
    return min([cpu_count, *(math.ceil(quota) for quota in _read_cpu_quotas())])


def _read_cpu_quotas() -> list[float]:
    """Return the quota, in CPUs, of each cgroup that contains this process and has a quota."""
    # cgroup v1 has one file for the quota and one for the period. cgroup v2 has both in one file, at each level.
    quota_files = [[CGROUP_ROOT / "cpu" / "cpu.cfs_quota_us", CGROUP_ROOT / "cpu" / "cpu.cfs_period_us"]]
    with suppress(OSError):
        # The line "0::/PATH" gives this process's cgroup in the v2 hierarchy.
        cgroup = Path(CGROUP_MEMBERSHIP.read_text().rpartition("0::/")[2].strip())
        quota_files += [[CGROUP_ROOT / ancestor / "cpu.max"] for ancestor in (cgroup, *cgroup.parents)]
    quotas = []
    for files in quota_files:
        with suppress(OSError, ValueError):  # The quota of an unlimited cgroup is "max" or -1.
            fields = [field for file in files for field in file.read_text().split()]
            quota, period = map(int, fields)
            if quota > 0:
                quotas.append(quota / period)
    return quotas
