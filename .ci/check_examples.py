"""Runs the examples in the README, the docs and the docstrings.

In Markdown, `pycon` blocks are doctests. In `console` blocks, each `$` line must succeed,
and what follows it, if anything, must be what it prints.
"""

import contextlib
import doctest
import importlib
import pkgutil
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import logitkit

ROOT = Path(__file__).resolve().parents[1]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def console_failures(block):
    failures = 0
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
        matches = not shown or doctest.OutputChecker().check_output(shown, done.stdout, FLAGS)
        if done.returncode or not matches:
            print(f"FAILED: {command}\n{done.stdout}{done.stderr}")
            failures += 1
    return failures


def page_failures(page):
    failures, names = 0, {}
    blocks = re.findall(
        r"^```(pycon|console)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        for kind, block in blocks:
            if kind == "console":
                failures += console_failures(block)
                continue
            block = block.replace("\n\n", "\n")  # a blank line would end the expected output
            test = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            failures += doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed
            names = test.globs
    print(f"{page.relative_to(ROOT)}: {len(blocks)} blocks, {failures} failures")
    return failures


def docstring_failures():
    names = [module.name for module in pkgutil.walk_packages(logitkit.__path__, "logitkit.")]
    results = [doctest.testmod(importlib.import_module(name), optionflags=FLAGS) for name in names]
    failed, attempted = (sum(counts) for counts in zip(*results, strict=True))
    print(f"docstrings: {attempted} examples, {failed} failures")
    return failed


if __name__ == "__main__":
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    sys.exit(bool(sum(map(page_failures, pages)) + docstring_failures()))
