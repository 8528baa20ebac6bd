"""A space of named decisions, each a list of values or a range."""

from collections.abc import Mapping, Sequence
from typing import Any, override

from archwright.core.errors import InputError, format_suggestion
from archwright.search_spaces.base import UNUSED, Architecture, Condition, Decision, Space, Tokens
from archwright.search_spaces.choices.settings import Choice, ChoicesSettings, RangeChoice
from archwright.search_spaces.formatting import format_mapping


class ChoicesSpace(Space):
    """The decisions that the job file lists. An architecture maps the name of each applicable decision to its value."""

    settings_class = ChoicesSettings

    def __init__(self, settings: ChoicesSettings) -> None:
        super().__init__(settings)
        self._ranges = {name: choice for name, choice in settings.choices.items() if isinstance(choice, RangeChoice)}
        self.decisions: list[Decision] = []
        for name, choice in settings.choices.items():
            self.decisions.append(_create_decision(name, choice, self.decisions))

    @override
    def format_architecture(self, architecture: Architecture) -> str:
        return format_mapping(architecture)

    @override
    def to_graph(self, architecture: Architecture) -> None:
        return None

    @override
    def get_chart_groups(self) -> list[list[int]]:
        # The groups of this space are inferred and have no readable names, so each decision gets its own panel.
        return [[index] for index in range(len(self.decisions))]

    @override
    def encode(self, architecture: Architecture) -> Tokens:
        """Also round numbers to the values of their ranges, and reject unknown and missing decisions."""
        names = [decision.name for decision in self.decisions]
        unknown_names = architecture.keys() - set(names)
        if unknown_names:
            name = min(unknown_names, key=str)
            raise InputError(f"{name!r} is not a decision of this space; {format_suggestion(str(name), names)}")
        rounded_values = {
            name: choice.find_nearest_value(architecture[name])
            for name, choice in self._ranges.items()
            if name in architecture
        }
        tokens = super().encode(architecture | rounded_values)
        for decision, token in zip(self.decisions, tokens, strict=True):
            if token == UNUSED and decision.is_applicable(tokens):
                raise InputError(f"the architecture lacks {decision.name!r}")
        return tokens


def _create_decision(name: str, choice: Choice, earlier_decisions: Sequence[Decision]) -> Decision:
    condition = None
    if isinstance(choice, list):
        values = tuple(choice)
    else:
        values = choice.list_values()
        if choice.when:
            condition = _parse_condition(name, choice.when, earlier_decisions)
    # Decisions with equal values usually have the same role, such as the operation of each layer.
    return Decision(name, values, group=repr(values), condition=condition)


def _parse_condition(name: str, when: Mapping[str, Any], earlier_decisions: Sequence[Decision]) -> Condition:
    [(parent_name, parent_values)] = when.items()
    earlier_names = [decision.name for decision in earlier_decisions]
    if parent_name not in earlier_names:
        suggestion = format_suggestion(parent_name, earlier_names)
        raise InputError(f"{name} depends on {parent_name!r}, which must come before it; {suggestion}")
    if not isinstance(parent_values, list):
        parent_values = [parent_values]
    parent_index = earlier_names.index(parent_name)
    parent_tokens = {earlier_decisions[parent_index].get_token(value) for value in parent_values}
    return Condition(parent_index, tuple(sorted(parent_tokens)))
