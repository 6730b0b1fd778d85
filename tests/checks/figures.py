"""Checks in headless Chromium that no text in a report's figures overlaps or is clipped.

Usage: figures.py REPORT_DIRECTORY...

Every study page is checked, with an evenly spaced sample of each other kind of page.
"""

import math
import sys
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from typing import TypedDict

from playwright.sync_api import Page, sync_playwright

SAMPLE_SIZE = 12
# Boxes may intersect by this many pixels, since the browser rounds font metrics.
TOLERANCE_PX = 0.25

# Returns each figure's size and text boxes, in pixels from the figure's top left corner.
MEASURE_FIGURES_SCRIPT = """() => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  return [...document.querySelectorAll("figure svg")].map((svg) => {
    const frame = svg.getBoundingClientRect();
    const boxes = [...svg.querySelectorAll("text")].map((element) => {
      const { x, y, width, height } = element.getBBox();
      const matrix = element.getScreenCTM();
      const corners = [[x, y], [x + width, y], [x + width, y + height], [x, y + height]]
        .map((corner) => new DOMPoint(...corner).matrixTransform(matrix))
        .map((point) => [point.x - frame.left, point.y - frame.top]);
      return { text: element.textContent, corners };
    });
    return { name: svg.ariaLabel ?? "", width: frame.width, height: frame.height, boxes };
  });
}"""


class TextBox(TypedDict):
    """The text of an element and the corners of its rotated box, in drawing order."""

    text: str
    corners: list[list[float]]


class Figure(TypedDict):
    """The rendered size of a figure and its text boxes."""

    name: str
    width: float
    height: float
    boxes: list[TextBox]


def project_box(box: TextBox, angle: float) -> tuple[float, float]:
    """Returns the range that `box` covers along the direction `angle`, in radians."""
    distances = [x * math.cos(angle) + y * math.sin(angle) for x, y in box["corners"]]
    return min(distances), max(distances)


def are_overlapping(first: TextBox, second: TextBox) -> bool:
    """Returns whether no edge direction of either box separates the two."""
    for box in (first, second):
        start, end = box["corners"][:2]
        reading_angle = math.atan2(end[1] - start[1], end[0] - start[0])
        for angle in (reading_angle, reading_angle + math.pi / 2):
            first_low, first_high = project_box(first, angle)
            second_low, second_high = project_box(second, angle)
            if (
                min(first_high, second_high) - max(first_low, second_low)
                <= TOLERANCE_PX
            ):
                return False
    return True


def is_clipped(box: TextBox, figure: Figure) -> bool:
    """Returns whether any part of `box` is outside `figure`."""
    left, right = project_box(box, 0)
    top, bottom = project_box(box, math.pi / 2)
    overhang = max(-left, -top, right - figure["width"], bottom - figure["height"])
    return overhang > TOLERANCE_PX


def find_faults(figure: Figure) -> list[str]:
    """Returns a description of each clipped text and each overlapping pair."""
    if figure["width"] == 0:
        return ["the figure is not rendered, so its text cannot be measured"]
    faults = []
    for box in figure["boxes"]:
        if is_clipped(box, figure):
            faults.append(f"{box['text']!r} is clipped")
    for first, second in combinations(figure["boxes"], 2):
        if are_overlapping(first, second):
            faults.append(f"{first['text']!r} overlaps {second['text']!r}")
    return faults


def select_pages(report_directory: Path) -> list[Path]:
    """Returns every study page, and up to `SAMPLE_SIZE` pages of each other kind."""
    pages_by_kind: defaultdict[str, list[Path]] = defaultdict(list)
    for path in sorted(report_directory.rglob("*.html")):
        pages_by_kind[path.stem.partition("-")[0]].append(path)
    selected = pages_by_kind.pop("study", [])
    for paths in pages_by_kind.values():
        selected += paths[:: math.ceil(len(paths) / SAMPLE_SIZE)]
    return selected


def check_report(page: Page, report_directory: Path) -> bool:
    """Prints each fault, and returns whether the report has figures and no fault."""
    paths = select_pages(report_directory)
    figure_count = 0
    fault_count = 0
    for path in paths:
        page.goto(path.resolve().as_uri())
        figures: list[Figure] = page.evaluate(MEASURE_FIGURES_SCRIPT)
        figure_count += len(figures)
        for figure in figures:
            for fault in find_faults(figure):
                print(f"{path}: {figure['name']}: {fault}")
                fault_count += 1
    print(
        f"{report_directory}: {fault_count} faults"
        f" in {figure_count} figures on {len(paths)} pages"
    )
    return figure_count > 0 and fault_count == 0


def main() -> None:
    """Checks each report directory in the arguments, and exits with status 1 if any fails."""
    report_directories = [Path(argument) for argument in sys.argv[1:]]
    if not report_directories:
        sys.exit(__doc__)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        results = [check_report(page, directory) for directory in report_directories]
    if not all(results):
        sys.exit(1)


if __name__ == "__main__":
    main()
