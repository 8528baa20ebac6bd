"""Creation of the journal's records that need the code of a search space."""

import json
import logging
from collections.abc import Iterable
from typing import cast

from archwright.config.job import Job
from archwright.core.errors import InputError
from archwright.job.events import DecodedArchitecture, JobCreated
from archwright.job.outlines import SpaceOutline
from archwright.search_spaces.base import Architecture, Space, Tokens
from archwright.search_spaces.graph import ArchitectureGraph

logger = logging.getLogger(__name__)


def create_initial_event(job: Job) -> JobCreated:
    """Return the event that a journal of `job` begins with."""
    space = job.space.build_space()
    # Format 1 gave a partial baseline a trial id, and the later events of such a journal refer to that id.
    allows_partial = job.task.reader_version == 1
    baselines = cast(list[Architecture], job.baselines)  # The loader has resolved and validated them.
    return JobCreated(
        raw_settings=job.model_dump(mode="json"),
        space=SpaceOutline.from_space(space),
        baselines=[_decode_baseline(space, baseline, allows_partial=allows_partial) for baseline in baselines],
    )


def decode_samples(space: Space, samples: Iterable[Tokens]) -> list[DecodedArchitecture]:
    """Return the architecture and the description of each distinct sample.

    Raises:
        InputError: If the space returns an architecture that is not a JSON value.
    """
    decoded = []
    for tokens in dict.fromkeys(samples):
        architecture = _decode_as_json(space, tokens)
        description = _describe_architecture(space, architecture, failure_log_level=logging.WARNING)
        decoded.append(DecodedArchitecture(tokens=tokens, architecture=architecture, description=description))
    return decoded


def create_graph(space: Space, architecture: Architecture) -> ArchitectureGraph | None:
    """Return the space's graph of `architecture`. If `to_graph` fails, log a warning and return None."""
    try:
        graph = space.to_graph(architecture)
        return None if graph is None else ArchitectureGraph.model_validate(graph)
    except (Exception, SystemExit) as error:  # Only the report needs the graph, so the search continues.
        logger.warning("%s.to_graph failed, so the report will have no diagram: %r", type(space).__name__, error)
        return None


def _decode_as_json(space: Space, tokens: Tokens) -> Architecture:
    """Decode `tokens` to the value that a replay will read, in which tuples are lists and keys are strings."""
    architecture = space.decode(tokens)
    try:
        normalized: Architecture = json.loads(json.dumps(architecture, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{type(space).__name__}.to_architecture must return JSON values, got {architecture!r:.200} ({error})"
        ) from error
    return normalized


def _describe_architecture(space: Space, architecture: Architecture, failure_log_level: int) -> str:
    """Return the result of `format_architecture`. If that fails, log the error and return the architecture as JSON."""
    try:
        description = space.format_architecture(architecture)
        if not isinstance(description, str):
            raise TypeError(f"expected a str, got {description!r:.80}")
    except (Exception, SystemExit) as error:  # Only the output needs the description, so the search continues.
        logger.log(failure_log_level, "%s.format_architecture failed: %r", type(space).__name__, error)
        return json.dumps(architecture)
    return description


def _decode_baseline(space: Space, architecture: Architecture, *, allows_partial: bool) -> DecodedArchitecture:
    # A baseline may be outside the space, so a failure to format it is expected, and is logged only at DEBUG.
    description = _describe_architecture(space, architecture, failure_log_level=logging.DEBUG)
    tokens = _encode_if_proposable(space, architecture, allows_partial=allows_partial)
    return DecodedArchitecture(tokens=tokens, architecture=architecture, description=description)


def _encode_if_proposable(space: Space, architecture: Architecture, *, allows_partial: bool) -> Tokens | None:
    try:
        tokens = space.encode(architecture)
        is_proposable = (allows_partial or space.is_complete(tokens)) and _decode_as_json(space, tokens) == architecture
    except LookupError, TypeError, ValueError:
        return None
    return tokens if is_proposable else None
