"""Print the medians of runs that run.py has saved, as Markdown, and draw them as a chart."""

import argparse
from pathlib import Path

from harness.chart import draw
from harness.report import Run
from harness.summary import Summary
from harness.tables import render


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="JSON files from one machine")
    parser.add_argument("--chart", type=Path, help="the SVG file to write")
    args = parser.parse_args()
    try:
        summary = Summary([Run.load(path) for path in args.runs])
        print(render(summary))
        if args.chart:
            args.chart.write_text(draw(summary), encoding="utf-8")
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
