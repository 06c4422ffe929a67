"""Run benchmark scripts, and put their tables into docs/benchmarks.md.

Each generated block of that page starts with a comment that holds its command. A command may name
`$DATA`, a directory with the public tables in `mixed` and `text`;
without that variable, its block is left as it is.
"""

import argparse
import glob
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "benchmarks.md"
BLOCK = re.compile(r"<!-- generated: (.+?) -->\n.*?<!-- end -->", re.DOTALL)
TABLE_LINE = re.compile(r"\|.*\||.* \(.*, JAX .*\)")


def run_command(command):
    """Return the tables that a script in this directory prints."""
    script, *words = os.path.expandvars(command).split()
    arguments = [path for word in words for path in sorted(glob.glob(word)) or [word]]
    process = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / script, *arguments],
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=True,
    )
    return extract_tables(process.stdout)


def extract_tables(output):
    """Return the tables with their titles, without the messages of the peers' compilers."""
    lines = [line for line in output.splitlines() if TABLE_LINE.fullmatch(line)]
    return "\n".join(line if line.startswith("|") else f"\n{line}:\n" for line in lines).strip()


def replace_block(command, output):
    def format_block(match):
        if match[1] != command:
            return match[0]
        return f"<!-- generated: {command} -->\n\n{output}\n\n<!-- end -->"

    PAGE.write_text(BLOCK.sub(format_block, PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", help="such as exact.py; by default all")
    scripts = parser.parse_args().scripts
    for command in BLOCK.findall(PAGE.read_text("utf-8")):
        is_selected = not scripts or command.split()[0] in scripts
        if is_selected and ("$DATA" not in command or "DATA" in os.environ):
            print(command, file=sys.stderr)
            replace_block(command, run_command(command))
