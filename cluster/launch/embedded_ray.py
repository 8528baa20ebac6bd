"""A private Ray instance for one local job, which listens on and connects to loopback addresses only."""

import logging
import os
import secrets
import site
from pathlib import Path

from archwright.cluster.resources import count_cuda_devices
from archwright.core.system import get_cpu_count

REAL_HOME_VARIABLE = "ARCHWRIGHT_REAL_HOME"
"""The environment variable that holds the user's home directory, since HOME is a temporary one in Ray's processes."""
_OBJECT_STORE_BYTES = 1536 * 2**20
_MAX_LOG_FILE_BYTES = 16 * 2**20
# Ray passes larger arguments through its slower object store, and the policy's weights slightly exceed its default.
_MAX_INLINE_OBJECT_BYTES = 2**20


def configure_loopback_only(temp_directory: Path) -> None:
    """Set this process's environment so that Ray contacts no outside address. Call this before importing Ray."""
    # Without this file in its home directory, a Ray head queries the cloud providers' metadata addresses.
    (temp_directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ[REAL_HOME_VARIABLE] = str(Path.home())
    os.environ.update(
        PYTHONUSERBASE=site.getuserbase(),  # Otherwise it would change with HOME.
        HOME=str(temp_directory),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On Linux too, this makes Ray bind to the loopback address.
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
        RAY_AUTH_MODE="token",  # Other users of the machine can reach loopback.
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_DEDUP_LOGS="0",
        RAY_ROTATION_MAX_BYTES=str(_MAX_LOG_FILE_BYTES),
        RAY_ROTATION_BACKUP_COUNT="1",
    )


def start_ray(temp_directory: Path, *, use_gpus: bool) -> None:
    """Start a one-node Ray with its files in `temp_directory`, and connect this process to it."""
    import ray

    ray.init(
        address="local",
        num_cpus=get_cpu_count(),
        num_gpus=count_cuda_devices() if use_gpus else 0,
        include_dashboard=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        logging_level=logging.ERROR,
        _temp_dir=str(temp_directory),
        _system_config={"max_direct_call_object_size": _MAX_INLINE_OBJECT_BYTES},
    )
