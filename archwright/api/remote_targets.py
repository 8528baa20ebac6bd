"""The fields of a submitted job's `LaunchTarget` that both `submit` and later launches compute."""

import secrets

from archwright.core.errors import InputError
from archwright.storage.base import Store

_REDIS_URL_PREFIXES = ("redis://", "rediss://")


def create_submission_id() -> str:
    """Return a new random id for a submission to Ray's Jobs API."""
    return f"archwright-{secrets.token_hex(6)}"


def resolve_cluster_store_url(store: Store, cluster_store_url: str | None) -> str:
    """Return the URL at which the cluster reaches `store`: `cluster_store_url`, or by default the store's own URL.

    Raises:
        InputError: If either URL is not a Redis URL, or the result contains a password.
    """
    from archwright.storage.redis import validate_no_password  # Imports the Redis client.

    url = cluster_store_url or store.url
    if not (store.url.startswith(_REDIS_URL_PREFIXES) and url.startswith(_REDIS_URL_PREFIXES)):
        raise InputError(
            "a cluster can't reach an SQLite file on this machine. Use a Redis server that both can reach: "
            "--store redis://HOST:PORT, and --cluster-store if the cluster reaches it at another address"
        )
    validate_no_password(url)
    return url
