"""Prints the licences of all that is linked into the binary. Run it at the top of the repository."""

import json
import subprocess
import sys
from pathlib import Path

LICENCE_NAMES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")

INTRODUCTION = """\
mutate is under the MIT or the Apache-2.0 licence, at your choice. Its binary also holds the software below.

It holds the Rust standard library, copyright The Rust Project Developers, under the same two licences."""

GLIBC = """\
On Linux it holds the GNU C Library ({version}), copyright the Free Software Foundation, Inc. and others, under the
GNU Lesser General Public License 2.1 or later, which follows. You may modify that library and link mutate with your
version. All of mutate's source is in the mutate-cli crate that comes with these packages, and this command links it:

    cargo rustc --profile dist --bin mutate -- -C target-feature=+crt-static

It also holds parts of GCC's runtime library, under the GPL 3 with the GCC Runtime Library Exception."""


def output_of(command: str) -> str:
    return subprocess.run(command.split(), check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def linked_crates() -> list[dict]:
    """The crates that the binary is made of, without those that only the build or the tests use."""
    tree = output_of("cargo tree --locked --edges normal,no-proc-macro --prefix none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(output_of("cargo metadata --locked --format-version 1 --filter-platform host-tuple"))
    others = [crate for crate in metadata["packages"] if crate["source"]]
    return [crate for crate in others if (crate["name"], "v" + crate["version"]) in linked]


def licence_texts(crate: dict) -> list[str]:
    """Licence files are looked for at any depth, since a crate may hold the code of another project."""
    files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
    licences = [file for file in files if file.is_file() and file.name.upper().startswith(LICENCE_NAMES)]
    return [file.read_text(encoding="utf-8", errors="replace").strip() for file in licences]


def main() -> None:
    sections = [INTRODUCTION]
    if sys.platform == "linux":
        sections.append(GLIBC.format(version=output_of("ldd --version").splitlines()[0].removeprefix("ldd ")))
        sections.append(Path("/usr/share/common-licenses/LGPL-2.1").read_text(encoding="utf-8"))

    # Many crates have the same text, which is printed once.
    crates_by_text: dict[str, list[str]] = {}
    for crate in linked_crates():
        name = f"{crate['name']} {crate['version']} ({crate['license']}), from {crate['repository'] or 'crates.io'}"
        authors = ", ".join(crate["authors"]) or "its authors"
        no_file = f"Copyright {authors}. The crate has no licence file; the terms are those of its licence in this file."
        for text in licence_texts(crate) or [no_file]:
            crates_by_text.setdefault(text, []).append(name)
    sections += ["\n".join(names) + "\n\n" + text for text, names in crates_by_text.items()]
    sys.stdout.buffer.write((f"\n\n{'=' * 79}\n\n".join(sections) + "\n").encode())


main()
