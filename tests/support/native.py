"""Small real shared libraries, and wheels that hold them."""

import base64
import hashlib
import sys
import zipfile
from pathlib import Path

from support.tools import need, run


def compile_library(path, source="", *, soname=None, needs=(), flags=()):
    """Compile C into `path`, with a DT_NEEDED for each library path in `needs`.

    The SONAME is the file's name, unless `soname` gives another or is "".
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    soname = path.name if soname is None else soname
    c_file = path.with_name(path.name + ".c")
    c_file.write_text(source)
    run(
        *(need("gcc"), "-shared", "-fPIC", "-o", path, c_file),
        *([f"-Wl,-soname,{soname}"] if soname else []),
        *(["-Wl,--no-as-needed", *needs, "-Wl,--as-needed"] if needs else []),
        *flags,
    )
    c_file.unlink()
    return path


def make_wheel(folder, name, files, *, version="1.0", tag=None, metadata=()):
    """A wheel written with zipfile, so that it owes nothing to our own writer.

    `files` maps a member's name to text, bytes or a path, whose mode is kept;
    `metadata` is extra header lines. The default tag is this Python's if a module is named for it.
    """
    if tag is None:
        python = f"cp3{sys.version_info.minor}"
        has_module = any(".cpython-" in member for member in files)
        tag = f"{python}-{python}-linux_x86_64" if has_module else "py3-none-linux_x86_64"
    stem = f"{name.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *metadata]
    members = {
        **files,
        f"{info}/METADATA": "\n".join(headers) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: tests\n"
        f"Root-Is-Purelib: {str(tag.endswith('any')).lower()}\nTag: {tag}\n",
    }
    path = Path(folder) / f"{stem}-{tag}.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    record = []
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            data = content.read_bytes() if isinstance(content, Path) else content
            data = data.encode() if isinstance(data, str) else data
            entry = zipfile.ZipInfo(member)
            mode = content.stat().st_mode if isinstance(content, Path) else 0o100644
            entry.external_attr = mode << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            record.append(f"{member},sha256={digest},{len(data)}\n")
        archive.writestr(f"{info}/RECORD", "".join(record) + f"{info}/RECORD,,\n")
    return path
