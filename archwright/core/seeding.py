"""Deterministic seeds, which are the same in every process."""

import hashlib
import json
import random
import sys


def derive_seed(*components: object) -> int:
    """Return a 32-bit seed that is a hash of JSON-serializable `components`. Stored jobs depend on this hash."""
    digest = hashlib.blake2b(json.dumps(components, sort_keys=True).encode(), digest_size=4).digest()
    return int.from_bytes(digest, "big")


def seed_global_generators(seed: int) -> None:
    """Seed `random`, NumPy and, if it is loaded, torch on the CPU."""
    import numpy as np

    random.seed(seed)
    np.random.seed(seed)
    torch = sys.modules.get("torch")
    if torch:
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` also seeds every device, which is slow.
