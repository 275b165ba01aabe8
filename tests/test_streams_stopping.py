"""Long work shows a bar; and however it is stopped, it leaves things as they were."""

import os
import pty
import re
import resource
import signal
import subprocess
import sys
import threading

import pytest
from parted import MAIN, in_memory, table

import logitkit as lk
from logitkit.output import progress_line

# The command, held up after its second piece until a signal comes.
STALLING = """
import sys, time
from logitkit import progress
from logitkit.cli.commands import main
seen = []
def report(stage, *_):
    seen.extend([stage] * stage.startswith("Read "))
    if len(seen) == 2:
        print("stalled", flush=True)
        for _ in range(1200):  # one long sleep would miss a signal that came just before it
            time.sleep(0.05)
progress.report = report
main()
"""
FIT = ["fit", "rows.csv", MAIN, "--memory", "4MB", "-o"]
PREDICT = ["predict", "model.json", "rows.csv", "--memory", "4MB", "-o"]


@pytest.fixture
def folder(tmp_path):
    table().to_csv(tmp_path / "rows.csv", index=False)
    in_memory("numbers").save(tmp_path / "model.json")
    return tmp_path


def started(folder, program, arguments, prepare):
    """With an earlier output in place, and the folder as the one for temporary files."""
    (folder / arguments[-1]).write_text("earlier")
    return subprocess.Popen(
        [sys.executable, *program, *arguments], cwd=folder, text=True, preexec_fn=prepare,
        stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(folder)},
    )  # fmt: skip


def last_words(process, folder, output):
    said = process.communicate(timeout=120)[1]
    assert {path.name for path in folder.iterdir()} == {"rows.csv", "model.json", output}
    assert (folder / output).read_text() == "earlier"
    (line,) = (line for line in said.splitlines() if not line.endswith(" s)"))
    return line


@pytest.mark.parametrize(
    ("arguments", "number"),
    [
        ([*FIT, "out.json"], signal.SIGINT),
        ([*PREDICT, "out.csv"], signal.SIGINT),
        ([*PREDICT, "out.parquet"], signal.SIGTERM),
    ],
)
def test_an_interrupted_command(folder, arguments, number):
    process = started(
        folder, ["-c", STALLING], arguments, lambda: signal.signal(number, signal.SIG_DFL)
    )
    assert process.stdout.readline() == "stalled\n"
    process.send_signal(number)
    assert last_words(process, folder, arguments[-1]) == "Interrupted."
    assert process.returncode == 128 + number


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*FIT, "out.json"], "cannot be kept in a temporary file in .*: File too large.*TMPDIR"),
        ([*PREDICT, "out.csv"], r"Cannot write out\.csv: .*File too large"),
        ([*PREDICT, "out.parquet"], r"Cannot write out\.parquet: .*File too large"),
    ],
)
def test_a_full_disk(folder, arguments, message):
    limit = (150_000, 150_000)
    process = started(
        folder, ["-B", "-m", "logitkit"], arguments,
        lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
    )  # fmt: skip
    assert re.search(message, last_words(process, folder, arguments[-1]))
    assert process.returncode == 1


def test_the_library_draws_a_bar_only_in_a_terminal(folder, monkeypatch, capsys):
    monkeypatch.setattr(progress_line, "_QUIET_SECONDS", 0.001)
    monkeypatch.setattr(progress_line, "_TERMINAL_SECONDS", 0.001)
    path = folder / "rows.csv"
    model = lk.fit(MAIN, path, memory="4MB")
    assert capsys.readouterr().err == ""
    for work in (
        lambda: lk.fit(MAIN, path, memory="4MB"),
        lambda: model.predict(path, memory="4MB"),
        lambda: model.evaluate(path, memory="4MB"),
    ):
        shown = in_a_terminal(work, monkeypatch)
        assert re.search(r"Read [\d,]+ rows \[#+-+\] +\d\d%", shown)
        assert re.search(r"\r +\r$", shown)
    assert "this pass [" in shown


def in_a_terminal(work, monkeypatch):
    screen, keyboard = pty.openpty()
    shown = bytearray()

    def watch():
        while not shown.endswith(b"$"):
            shown.extend(os.read(screen, 4096))

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    with open(keyboard, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        work()
        print("$", end="", file=terminal, flush=True)
        watcher.join()
    os.close(screen)
    return shown[:-1].decode()
