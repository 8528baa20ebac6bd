"""The direction in which a metric improves."""

import re
from typing import Literal

Goal = Literal["max", "min"]
GOAL_DESCRIPTIONS = {"max": "higher is better", "min": "lower is better"}

_METRIC_PATTERN_BY_GOAL: dict[Goal, str] = {
    "max": "(balanced)?acc(uracy|uracies)?|auc|auroc|rocauc|f1|bleu|m?iou|precision|recall|r2|psnr",
    "min": "(log)?loss(es)?|err(ors?)?(rate)?|r?mse|mae|mape|perplexity|ppl|nll|crossentropy|wer",
}
# Words that do not affect the direction. Any other word, such as `neg` or `drop`, may reverse it.
_QUALIFIER = r"(?:val(?:id(?:ation)?)?|dev|eval|test|train|best|final|mean|avg|m[ai]cro|score|(?:top|seed|epoch)\d*)"
# A leading hyphen is not a separator, since it may be a minus sign.
_SEPARATOR = r"[\s_./:%()@\[\]]|(?<=\w)-"


def infer_goal(metric_name: str) -> Goal | None:
    """Return the goal of a metric whose whole name is recognized, such as `valid_acc` or `validationLoss`.

    Returns:
        None if any word of `metric_name` is unknown.
    """
    normalized_name = re.sub(_SEPARATOR, "", metric_name.lower())
    for goal, metric_pattern in _METRIC_PATTERN_BY_GOAL.items():
        if re.fullmatch(rf"{_QUALIFIER}*({metric_pattern})\d*{_QUALIFIER}*", normalized_name):
            return goal
    return None
