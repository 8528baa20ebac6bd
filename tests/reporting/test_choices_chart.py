from archwright.job.outlines import DecisionOutline, SpaceOutline
from archwright.reporting.choices_chart import plot_choices

SPACE = SpaceOutline(
    size=64,
    decisions=[
        DecisionOutline(name="1.width", values=[8, 16], group="width"),
        DecisionOutline(name="2.width", values=[8, 16], group="width"),
        DecisionOutline(name="constant", values=[0], group=""),
        DecisionOutline(name="depth", values=list(range(16)), group="unused title"),
    ],
    chart_groups=[[0, 1], [2], [3]],
)
TOKENS = [(0, 0, 0, 0), (0, 1, 0, 1), (1, 1, 0, 2), (1, 1, 0, 3)]


def test_panels_are_titled_by_group_or_decision_and_omit_constants():
    assert [axes.get_title() for axes in plot_choices(SPACE, TOKENS).axes] == ["width", "depth"]


def test_area_is_the_fraction_of_the_groups_tokens():
    area_of_first_value = plot_choices(SPACE, TOKENS).axes[0].collections[0]
    vertices = area_of_first_value.get_paths()[0].vertices.tolist()
    # The value 8 is three of the four tokens of trials 1 and 2, and none of those of trials 3 and 4.
    assert {tuple(vertex) for vertex in vertices} == {(1.5, 0), (1.5, 0.75), (3.5, 0)}


def test_many_values_are_binned_in_the_legend():
    labels = [text.get_text() for text in plot_choices(SPACE, TOKENS).axes[1].get_legend().get_texts()]
    assert labels == [f"{value} to {value + 1}" for value in range(14, -1, -2)]


def test_too_few_trials_give_no_chart():
    assert plot_choices(SPACE, TOKENS[:3]) is None
