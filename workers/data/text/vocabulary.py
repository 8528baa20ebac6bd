"""Vocabularies of the most frequent tokens."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

UNKNOWN_TOKEN = "<unk>"
END_TOKEN = "<eos>"
PAD_TOKEN = "<pad>"


def build_vocabulary(tokens: Iterable[str], special_tokens: Sequence[str], max_size: int) -> list[str]:
    """Return `special_tokens`, then the other tokens by decreasing frequency, with ties in order of occurrence."""
    frequent_tokens = (token for token, _ in Counter(tokens).most_common() if token not in special_tokens)
    return [*special_tokens, *frequent_tokens][:max_size]


def index_vocabulary(vocabulary: Sequence[str]) -> dict[str, int]:
    """Return the id of each token."""
    return {token: token_id for token_id, token in enumerate(vocabulary)}


def encode_tokens(tokens: Iterable[str], token_ids: Mapping[str, int]) -> list[int]:
    """Return the id of each token, or that of `UNKNOWN_TOKEN` if it is not in `token_ids`."""
    unknown_id = token_ids[UNKNOWN_TOKEN]
    return [token_ids.get(token, unknown_id) for token in tokens]
