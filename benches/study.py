#!/usr/bin/env python3
"""Times the analysis and exchange of a whole 24-rat study: `summarise` against Polars, `fit anova`
against afex, and the memory of a MED-PC import and export. Exits non-zero if a limit is missed."""

import argparse
import importlib
import io
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from fits import time_command

BIN_S = 300
EDGE_TOLERANCE_S = 0.001
MAX_MEAN_DIFFERENCE = 1e-9
MIN_SPEEDUP_OVER_POLARS = 5
MIN_SPEEDUP_OVER_AFEX = 20
MIN_SPEEDUP_OVER_OLD_RELEASE = 2
MAX_MEGABYTES = 100
SUMMARISE_RUN_COUNT = 3
LIMITED_SUBCOMMANDS = ("export", "import")


@dataclass
class ResourceUsage:
    """The duration and the peak memory of one process."""

    wall_s: float
    peak_megabytes: float


def list_bins(data_directory: Path) -> pl.LazyFrame:
    """Returns a row for each time bin of each session in `data_directory`."""
    rows = []
    for header_path in data_directory.glob("*/*/session.json"):
        header = json.loads(header_path.read_text())
        summary = json.loads(header_path.with_name("summary.json").read_text())
        log_path = str(header_path.with_name("events.csv"))
        group = header["study"]["group"]
        duration_s = summary["clock_s"]
        bin_count = math.ceil((duration_s - EDGE_TOLERANCE_S) / BIN_S)
        for index in range(bin_count):
            is_partial = (index + 1) * BIN_S > duration_s + EDGE_TOLERANCE_S
            rows.append((log_path, header["subject"], group, index, is_partial))
    columns = ["log", "subject", "group", "bin", "is_partial"]
    return pl.LazyFrame(rows, schema=columns, orient="row")


def summarise_with_polars(data_directory: Path) -> pl.DataFrame:
    """Returns the left-lever presses in each bin, averaged by subject and then by group."""
    bins = list_bins(data_directory)
    events = pl.scan_csv(
        data_directory / "*/*/events.csv",
        include_file_paths="log",
        schema_overrides={"value": pl.Float64, "detail": pl.String},
    )
    presses = events.filter(
        pl.col("detail").is_null(), kind="input", name="left_lever", value=1
    )
    bin_index = (pl.col("clock_s") // BIN_S).cast(pl.Int64)
    press_counts = presses.group_by("log", bin=bin_index).len()
    session_counts = bins.join(press_counts, on=["log", "bin"], how="left").fill_null(0)

    keys = ["group", "bin", "is_partial"]
    subject_means = session_counts.group_by(*keys, "subject").agg(pl.col("len").mean())
    group_means = subject_means.group_by(keys).agg(pl.col("len").mean())
    return group_means.sort(keys).collect()


def measure_resource_usage(*command: str | Path) -> ResourceUsage:
    """Runs `command` through `time`, since a direct child would inherit this process's peak memory."""
    process = subprocess.run(
        ["/usr/bin/time", "-f", "%e %M", *command], capture_output=True, check=True
    )
    seconds, kilobytes = process.stderr.split()[-2:]
    return ResourceUsage(float(seconds), float(kilobytes) / 1e3)


def check_summarise(operant: Path, data_directory: Path) -> bool:
    """Returns whether `summarise` agrees with Polars and is enough faster."""
    options = ["--measure", "left_lever.responses", "--by", "group"]
    options += ["--bin", f"{BIN_S}s", "--csv"]
    run = time_command(
        operant, "summarise", data_directory, *options, run_count=SUMMARISE_RUN_COUNT
    )
    polars_s = math.inf
    for _ in range(SUMMARISE_RUN_COUNT):
        start_time = time.perf_counter()
        expected = summarise_with_polars(data_directory)
        polars_s = min(polars_s, time.perf_counter() - start_time)

    actual = pl.read_csv(io.BytesIO(run.output))
    difference = float((actual["mean"] - expected["len"]).abs().to_numpy().max())
    print(
        f"summarise: {run.wall_s:.2f} s; Polars {polars_s:.2f} s; means differ by {difference:.1e}"
    )
    is_fast_enough = run.wall_s <= polars_s / MIN_SPEEDUP_OVER_POLARS
    return difference < MAX_MEAN_DIFFERENCE and is_fast_enough


def check_anova(operant: Path, work_directory: Path) -> bool:
    """Returns whether `fit anova` is enough faster than the afex script that it writes.

    This changes the current directory to `work_directory`, where the script must run.
    """
    sys.path.append(str(Path(__file__).parents[1] / "tests/checks"))
    table = work_directory / "cohort.csv"
    importlib.import_module("cohort").simulate_learning_curves(1, 24, 10).to_csv(
        table, index=False
    )
    command = [operant, "fit", "anova", table, "--measure", "y"]
    command += ["--between", "group", "--within", "session,cue"]
    time_command(*command, "--out", work_directory)

    os.chdir(work_directory)
    operant_s = time_command(*command, run_count=5).wall_s
    afex_s = time_command("Rscript", "reproduce.R").wall_s
    print(
        f"fit anova: {operant_s * 1e3:.0f} ms; afex {afex_s:.1f} s, each a whole process"
    )
    return afex_s >= MIN_SPEEDUP_OVER_AFEX * operant_s


def measure_exchange(
    operant: Path, data_directory: Path, work_directory: Path
) -> dict[str, ResourceUsage]:
    """Returns the resource usage of a MED-PC export, its import and a report, by subcommand."""
    export_path = work_directory / "export.txt"
    profile_path = work_directory / "profile.toml"
    import_directory = work_directory / "back"
    report_directory = work_directory / "pages"
    profile_path.write_bytes(
        time_command(operant, "import", "--default-profile").output
    )
    arguments_by_subcommand: dict[str, list[str | Path]] = {
        "export": [data_directory, "--format", "medpc", "--out", export_path],
        "import": [export_path, "--profile", profile_path, "--data", import_directory],
        "report": [data_directory, "--out", report_directory],
    }

    usages = {}
    for subcommand, arguments in arguments_by_subcommand.items():
        os.sync()
        usage = measure_resource_usage(operant, subcommand, *arguments)
        print(
            f"{operant.name} {subcommand}: {usage.wall_s:.1f} s, {usage.peak_megabytes:.0f} MB"
        )
        usages[subcommand] = usage
    shutil.rmtree(import_directory)
    shutil.rmtree(report_directory)
    return usages


def check_exchange(
    operant: Path, old_operant: Path | None, data_directory: Path, work_directory: Path
) -> bool:
    """Returns whether export and import keep their limits on memory and, given `old_operant`, time."""
    results = []
    usages = measure_exchange(operant, data_directory, work_directory)
    for subcommand in LIMITED_SUBCOMMANDS:
        results.append(usages[subcommand].peak_megabytes < MAX_MEGABYTES)
    if old_operant:
        old_usages = measure_exchange(old_operant, data_directory, work_directory)
        for subcommand in LIMITED_SUBCOMMANDS:
            limit_s = old_usages[subcommand].wall_s / MIN_SPEEDUP_OVER_OLD_RELEASE
            results.append(usages[subcommand].wall_s <= limit_s)
    return all(results)


def main() -> int:
    """Runs the benchmarks, and returns the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operant", type=Path, help="a release build")
    parser.add_argument("--data", type=Path, help="the simulated study, if it is made")
    parser.add_argument(
        "--against", type=Path, help="release 0.1.0, to halve the times of"
    )
    args = parser.parse_args()
    operant = args.operant.resolve()
    old_operant = args.against.resolve() if args.against else None

    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        data_directory = (args.data or work_directory / "data").resolve()
        if not data_directory.exists():
            # The older release writes the data, so that both releases can read them.
            simulator = old_operant or operant
            options = ["--seed", 1, "--no-fits", "--data", data_directory]
            time_command(simulator, "simulate", "losses_disguised_as_wins", *options)
        results = [
            check_summarise(operant, data_directory),
            check_anova(operant, work_directory),
            check_exchange(operant, old_operant, data_directory, work_directory),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
