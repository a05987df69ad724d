import errno
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dhdp.storage.atomic import open_atomic


@pytest.fixture
def path(tmp_path):
    (tmp_path / "output.txt").write_text("previous")
    return tmp_path / "output.txt"


def write_text(path, text):
    with open_atomic(path) as file:
        file.write(text)


def mock_sharing_violations(monkeypatch, failure_count):
    """Make the first renames fail as on Windows, and return the list of the delays between them."""
    replace, failures, delays = Path.replace, iter(range(failure_count)), []

    def replace_or_fail(source, target):
        if next(failures, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied", str(source), None, str(target))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    monkeypatch.setattr(time, "sleep", delays.append)
    return delays


@pytest.mark.parametrize("failure_count", [0, 1, 6])
def test_a_failed_rename_is_retried(path, monkeypatch, failure_count):
    delays = mock_sharing_violations(monkeypatch, failure_count)
    write_text(path, "new")
    assert path.read_text() == "new"
    assert len(delays) == failure_count
    assert list(path.parent.iterdir()) == [path]


def test_a_rename_that_keeps_failing_names_the_target(path, monkeypatch):
    delays = mock_sharing_violations(monkeypatch, 100)
    with pytest.raises(PermissionError) as raised:
        write_text(path, "new")
    assert raised.value.filename == str(path)
    assert sum(delays) < 5
    assert path.read_text() == "previous"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_a_full_disk_leaves_the_previous_file_intact(path, monkeypatch, has_unnamed_files):
    resource = pytest.importorskip("resource")
    if not has_unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size_limit in (0, 50_000, 99_999):
        # A write past this limit fails, as it does on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, limits[1]))
        try:
            with pytest.raises(OSError, match=r"File too large.*output\.txt"):
                write_text(path, "x" * 100_000)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_text() == "previous"
        assert list(path.parent.iterdir()) == [path]


def supports_unnamed_files(directory):
    try:
        os.close(os.open(directory, os.O_TMPFILE | os.O_RDWR))
    except AttributeError, OSError:
        return False
    return True


def test_a_kill_while_writing_leaves_the_previous_file_intact(path):
    code = (
        "import sys; from dhdp.storage.atomic import open_atomic\n"
        "with open_atomic(sys.argv[1]) as file:\n"
        "    print('incomplete', file=file, flush=True); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as process:
        assert process.stdout.readline()
        process.kill()
    assert path.read_text() == "previous"
    if supports_unnamed_files(path.parent):
        assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="sets POSIX permissions")
def test_permissions_are_preserved(path):
    path.chmod(0o600)
    write_text(path, "new")
    assert path.stat().st_mode & 0o777 == 0o600
