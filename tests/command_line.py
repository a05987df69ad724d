"""Helpers for tests that run the ``dhdp`` command."""

import csv
import io
from pathlib import Path

from typer.testing import CliRunner

from dhdp.cli import app


def run_command(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def run_expecting_error(*arguments):
    """Return the only line on standard error of a command that must exit with status 2."""
    (line,) = run_command(*arguments, status=2).stderr.splitlines()
    return line


def parse_csv(source):
    text = source.read_text("utf-8") if isinstance(source, Path) else source
    return list(csv.DictReader(io.StringIO(text)))


def read_tree(directory):
    """Return the content of every file under `directory`, by relative name."""
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
