"""Draws an `ArchitectureGraph` as boxes and arrows, independently of its search space."""

import textwrap
import warnings

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from archwright.reporting.formatting import escape_control_characters
from archwright.reporting.graph_layout import Box, Curve, Layout, Size, compute_layout
from archwright.search_spaces.graph import ArchitectureGraph, NodeStyle

_FILL_COLORS: dict[NodeStyle, str] = {"primary": "#dbe8f7", "secondary": "#eceff2", "highlight": "#fde9c8"}
_BORDER_COLOR = "#6b7785"
_ARROW_COLOR = "#4a5562"
_FONT_SIZE_POINTS = 9
_MAX_LINE_LENGTH = 60
_POINTS_PER_INCH = 72
# In inches.
_LINE_HEIGHT = 0.15
_HORIZONTAL_PADDING = 0.12
_VERTICAL_PADDING = 0.08
_FIGURE_MARGIN = 0.1


def draw_graph(graph: ArchitectureGraph) -> Figure:
    """Return a figure of `graph` with the minimum size that contains the layout."""
    label_lines = [_wrap_label(node.label) for node in graph.nodes]
    layout = compute_layout(graph, [_estimate_box_size(lines) for lines in label_lines])
    figure = Figure()
    axes = _create_axes(figure, layout)
    for node, lines, box in zip(graph.nodes, label_lines, layout.boxes, strict=True):
        _draw_box(axes, box, "\n".join(lines), _FILL_COLORS[node.style])
    for curve in layout.curves:
        _draw_arrow(axes, curve)
    return figure


def _wrap_label(label: str) -> list[str]:
    lines = []
    for line in escape_control_characters(label).split("\n"):
        lines += textwrap.wrap(line, _MAX_LINE_LENGTH) or [""]
    return lines


def _estimate_box_size(lines: list[str]) -> Size:
    text_width = max(map(_measure_line_width, lines))
    text_height = _LINE_HEIGHT * len(lines)
    return Size(text_width + 2 * _HORIZONTAL_PADDING, text_height + 2 * _VERTICAL_PADDING)


def _measure_line_width(line: str) -> float:
    font = FontProperties(size=_FONT_SIZE_POINTS)
    with warnings.catch_warnings(action="ignore"):  # The browser has fallback fonts for glyphs that this one lacks.
        width_points, _, _ = text_to_path.get_text_width_height_descent(line, font, ismath=False)
    return width_points / _POINTS_PER_INCH


def _create_axes(figure: Figure, layout: Layout) -> Axes:
    """Resize `figure` to fit `layout`, and fill it with invisible axes whose unit is one inch."""
    x_coordinates = [x for box in layout.boxes for x in (box.left, box.right)]
    x_coordinates += [x for curve in layout.curves for x, _ in curve]
    left = min(x_coordinates) - _FIGURE_MARGIN
    right = max(x_coordinates) + _FIGURE_MARGIN
    top = -_FIGURE_MARGIN
    bottom = max(box.bottom for box in layout.boxes) + _FIGURE_MARGIN
    figure.set_size_inches(right - left, bottom - top)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    return axes


def _draw_box(axes: Axes, box: Box, label: str, fill_color: str) -> None:
    rectangle = FancyBboxPatch(
        (box.left, box.top),
        box.width,
        box.height,
        boxstyle="round,pad=0,rounding_size=0.05",
        facecolor=fill_color,
        edgecolor=_BORDER_COLOR,
    )
    axes.add_artist(rectangle)
    center_y = box.top + box.height / 2
    axes.text(box.center_x, center_y, label, ha="center", va="center", fontsize=_FONT_SIZE_POINTS, parse_math=False)


def _draw_arrow(axes: Axes, curve: Curve) -> None:
    path = Path(curve, [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4])
    arrow = FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=9, color=_ARROW_COLOR, linewidth=0.9)
    axes.add_artist(arrow)
