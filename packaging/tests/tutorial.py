"""Follows a tutorial as its reader would, and compares what the commands print with what the page shows.

A code block after a paragraph that ends in a file's name and a colon is saved as that file. In a `console` block, the lines
that begin with `$ ` are run by the shell. In an `r` block, those that begin with `> ` are run by Rscript. The lines after
a command are its output, in which a line of three dots stands for any lines.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"(.*?)\n\n```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"`([\w./-]+)`:\Z")
PROMPTS = {"console": "$ ", "r": "> "}


def run(language: str, command: str) -> str:
    """Returns what a command prints. A change of folder lasts, as it would in the reader's shell."""
    if command.startswith("cd "):
        os.chdir(command.removeprefix("cd "))
        return ""
    words = ["Rscript", "-e", command] if language == "r" else ["bash", "-c", command]
    ran = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", check=False)
    if ran.returncode != 0:
        sys.exit(f"`{command}` exited with {ran.returncode}:\n{ran.stdout}")
    return ran.stdout


def is_match(expected: list[str], output: str) -> bool:
    pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line) + r" *\n" for line in expected)
    return re.fullmatch(pattern, output) is not None


def follow(page: str) -> int:
    """Returns the number of commands that it has checked."""
    checked = 0
    for introduction, language, code in BLOCK.findall(page):
        if name := FILE_NAME.search(introduction):
            Path(name[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(name[1]).write_text(code, encoding="utf-8")
        elif language in PROMPTS:
            for step in ("\n" + code).split("\n" + PROMPTS[language])[1:]:
                command, *expected = step.splitlines()
                output = run(language, command)
                if not is_match(expected, output):
                    sys.exit(f"`{command}` printed:\n{output}")
                checked += 1
    return checked


if follow(Path(sys.argv[1]).read_text(encoding="utf-8")) < 3:
    sys.exit("the page has too few commands to be a tutorial")
