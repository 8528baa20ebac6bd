"""Compare Archwright's speed with Ray Tune's and with a plain PyTorch loop's, and print a Markdown table."""

import argparse
import re
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.speed_table import Row

DOCS_PATH = Path(__file__).parents[1] / "docs" / "benchmarks.md"

# Each function takes the parsed arguments and yields rows. They are imported on demand, because spawned processes
# import this module again, and because only those of `versus_tune` need Ray.
CPU_BENCHMARKS = {
    "accuracy": "benchmarks.versus_tune:measure_accuracy",
    "throughput": "benchmarks.versus_tune:measure_throughput",
    "start": "benchmarks.versus_tune:measure_startup",
    "utilization": "benchmarks.versus_tune:measure_utilization",
    "small": "benchmarks.conv_training:measure_small_networks",
    "paper": "benchmarks.conv_training:measure_paper_networks",
    "cell": "benchmarks.cell_training:measure_cells",
}
GPU_BENCHMARKS = {
    "gpu_small": "benchmarks.gpu_throughput:measure_small_networks",
    "gpu_default": "benchmarks.gpu_throughput:measure_default_networks",
    "gpu_paper": "benchmarks.gpu_throughput:measure_paper_networks",
}
# `utilisation` is accepted as an alternative spelling.
ALL_BENCHMARKS = CPU_BENCHMARKS | GPU_BENCHMARKS | {"utilisation": CPU_BENCHMARKS["utilization"]}

# `--write` finds each table in the docs by its header.
_CPU_HEADER = Row("measure", "Archwright", "peer", "times as fast")
_GPU_HEADER = Row(
    "networks, loop, processes", "trials per hour", "mean accuracy", "speedup over 1; 4 reference processes"
)


def create_parser():
    """Return the parser of the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory that contains cifar10/ and ptb/")
    scope_group = parser.add_mutually_exclusive_group()
    scope_group.add_argument("--only", nargs="+", choices=ALL_BENCHMARKS, help="run only these benchmarks")
    scope_group.add_argument("--write", action="store_true", help=f"replace the table in docs/{DOCS_PATH.name}")
    parser.add_argument("--repeats", type=int, default=3, help="runs of `throughput` and `start`")
    parser.add_argument("--seeds", type=int, default=15, help="searches with each library, for `accuracy`")
    parser.add_argument("--trials", type=int, default=20, help="trials in each search, for `accuracy`")
    parser.add_argument("--gpu", action="store_true", help="measure the GPU table, which needs no Ray")
    parser.add_argument(
        "--sharing", type=int, nargs="+", default=[1, 2, 4, 8], help="counts of Archwright processes that share the GPU"
    )
    parser.add_argument("--networks", type=int, default=4, help="trials in each process, for `--gpu`")
    parser.add_argument("--epochs", type=int, default=10, help="epochs in each trial, for `--gpu`")
    return parser


def replace_table(header, table):
    """Replace the table in the docs that starts with `header`."""
    table_pattern = re.escape(header) + r"(\|.*\n)*"
    DOCS_PATH.write_text(re.sub(table_pattern, lambda match: table, DOCS_PATH.read_text()))


def main():
    """Run the selected benchmarks, and print each row as soon as it is measured."""
    parser = create_parser()
    args = parser.parse_args()
    header_row = _GPU_HEADER if args.gpu else _CPU_HEADER
    default_benchmarks = GPU_BENCHMARKS if args.gpu else CPU_BENCHMARKS
    header = f"{header_row}\n|---|---|---|---|\n"
    if args.write and header not in DOCS_PATH.read_text():
        parser.error(f"--write: {DOCS_PATH} has no table with the header {header_row}")

    print(header, end="")
    table = header
    for name in args.only or default_benchmarks:
        run_benchmark = resolve_name(ALL_BENCHMARKS[name])
        for row in run_benchmark(args):
            print(row, flush=True)
            table += f"{row}\n"
    if args.write:
        replace_table(header, table)


if __name__ == "__main__":
    main()
