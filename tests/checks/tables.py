#!/usr/bin/env python3
"""Checks that pandas and R read each exported table, and a log, with no options."""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
from fits import run_command

# This name needs both CSV quoting and UTF-8.
SUBJECT = 'Zoë "7", left'
NUMERIC_COLUMN_BY_FORMAT = {
    "trials": "reward",
    "days": "responses_a",
    "sessions": "pellets",
}
# Prints the row count of the table in the first argument, and the sum of the column in the second.
R_SCRIPT = """
arguments <- commandArgs(TRUE)
table <- read.csv(arguments[1])
cat(nrow(table), sum(table[[arguments[2]]]))
"""


def check_table(path: Path, column: str, expected_row_count: int) -> None:
    """Exits unless pandas and R both read `expected_row_count` rows, with the same sum of `column`."""
    table = pd.read_csv(path)
    pandas_sum = table[column].sum()
    r_output = run_command("Rscript", "-e", R_SCRIPT, path, column)
    r_row_count, r_sum = map(float, r_output.split())
    if not len(table) == r_row_count == expected_row_count:
        sys.exit(
            f"{path.stem}: Operant wrote {expected_row_count} rows,"
            f" but pandas read {len(table)} and R read {r_row_count:.0f}"
        )
    # The comparison is negated so that NaN fails.
    if not abs(pandas_sum / r_sum - 1) < 1e-5:
        sys.exit(
            f"{path.stem}: {column} sums to {pandas_sum} in pandas and {r_sum} in R"
        )
    print(f"{path.stem}: pandas and R both read {expected_row_count} rows")


def check_tables(operant: str, directory: Path) -> None:
    """Simulates sessions in `directory`, and checks each export format and one event log."""
    data_directory = directory / "data"
    options = ["--data", data_directory, "--subject", SUBJECT, "--sessions", 2]
    for protocol in ("risky_choice", "concurrent_vi"):
        run_command(operant, "simulate", protocol, *options)

    for export_format, column in NUMERIC_COLUMN_BY_FORMAT.items():
        path = directory / f"{export_format}.csv"
        options = ["--format", export_format, "--out", path, "--json"]
        output = run_command(operant, "export", data_directory, *options)
        subjects = set(pd.read_csv(path)["subject"])
        if subjects != {SUBJECT}:
            sys.exit(
                f"{export_format}: pandas read subjects {subjects}, expected {SUBJECT!r}"
            )
        check_table(path, column, json.loads(output)["count"])

    log_path = next(data_directory.glob("*/*/events.csv"))
    event_count = len(log_path.read_text().splitlines()) - 1
    check_table(log_path, "time_s", event_count)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        check_tables(sys.argv[1], Path(temporary_directory))
