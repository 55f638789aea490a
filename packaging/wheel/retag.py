"""retag.py WHEEL OUT copies a wheel into the folder OUT, and marks a Linux one as fit for musl too.

The binary is static, so it runs on Alpine. maturin sees only that it was built with glibc, and refuses that tag.
"""

import base64
import hashlib
import os
import sys
import zipfile
from pathlib import Path


def record_of(name: str, data: bytes) -> bytes:
    """The line by which a wheel's RECORD vouches for a file."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}".encode()


def main(path: Path, out: Path) -> None:
    with zipfile.ZipFile(path) as wheel:
        entries = wheel.infolist()
        files = {entry.filename: wheel.read(entry) for entry in entries}

    name = path.stem
    if "manylinux" in name:
        tag = "musllinux_1_1_" + os.uname().machine
        name += "." + tag
        about = next(file for file in files if file.endswith(".dist-info/WHEEL"))
        record = about.replace("/WHEEL", "/RECORD")
        old_line = record_of(about, files[about])
        files[about] = files[about].rstrip() + f"\nTag: py3-none-{tag}\n".encode()
        files[record] = files[record].replace(old_line, record_of(about, files[about]))

    with zipfile.ZipFile(out / f"{name}.whl", "w") as wheel:
        for entry in entries:
            wheel.writestr(entry, files[entry.filename], zipfile.ZIP_DEFLATED, int(os.environ["COMPRESSION"]))


main(Path(sys.argv[1]), Path(sys.argv[2]))
