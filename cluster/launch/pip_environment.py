"""The `pip` field of a submitted job's Ray runtime environment."""

import re
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from archwright.cluster.launch.entry import REQUIRED_PACKAGES

_PACKAGE_NAME_END = re.compile(r"[^\w-]")


@dataclass(frozen=True)
class PipEnvironment:
    """The requirements that pip installs on each node of the cluster.

    Attributes:
        lines: The lines of a requirements file.
        pip_version: A version specifier for pip itself, or None to use the cluster's pip.
    """

    lines: list[str]
    pip_version: str | None = None

    @property
    def has_packages(self) -> bool:
        """Whether the lines install anything, as opposed to only setting options."""
        return any(not line.startswith("-") or line.startswith(("-e", "--editable")) for line in self.lines)

    def with_archwright_dependencies(self) -> PipEnvironment:
        """Return an environment that also installs the packages that the coordinator and the workers import."""
        dependency_lines = [
            line
            for line in metadata.requires("archwright") or ()
            if _PACKAGE_NAME_END.split(line)[0] in REQUIRED_PACKAGES.values()
        ]
        if not any("--hash" in line for line in self.lines):
            return PipEnvironment([*self.lines, *dependency_lines])
        # If any line has a hash, pip requires one for every package. --no-require-hashes, which is new in pip 26.2,
        # makes it verify only the given hashes.
        user_lines = [line for line in self.lines if line != "--require-hashes"]
        return PipEnvironment(["--no-require-hashes", *user_lines, *dependency_lines], pip_version=">=26.2")

    def to_runtime_env_field(self) -> list[str] | dict[str, Any]:
        """Return the value of `runtime_env["pip"]`."""
        if self.pip_version is None:
            return self.lines
        return {"packages": self.lines, "pip_version": self.pip_version}
