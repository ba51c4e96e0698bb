"""Packs the Python gate as a wheel into the folder given. It needs no pip and no network."""

import base64
import hashlib
import re
import sys
import zipfile
from pathlib import Path

root, folder = Path(__file__).resolve().parents[1], Path(sys.argv[1])
version = re.findall(r'^version = "(.*)"', (root / "Cargo.toml").read_text(), re.MULTILINE)[0]
name, source = f"stagger_gate-{version}", root / "src/launch/python/stagger"
metadata = f"""Metadata-Version: 2.1
Name: stagger-gate
Version: {version}
Summary: The gate of `stagger run`. Outside a job it does nothing.
License: MIT OR Apache-2.0
Requires-Python: >=3.8
"""
files = {f"stagger/{path.name}": path.read_bytes() for path in sorted(source.glob("*.py"))}
files["stagger/py.typed"] = b""
files[f"{name}.dist-info/MIT.txt"] = (root / "LICENSES/MIT.txt").read_bytes()
files[f"{name}.dist-info/METADATA"] = metadata.encode()
files[f"{name}.dist-info/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
record = f"{name}.dist-info/RECORD,,\n"
for path, data in files.items():
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    record += f"{path},sha256={digest},{len(data)}\n"
files[f"{name}.dist-info/RECORD"] = record.encode()

folder.mkdir(parents=True, exist_ok=True)
for old in folder.glob("stagger_gate-*.whl"):
    old.unlink()
with zipfile.ZipFile(folder / f"{name}-py3-none-any.whl", "w") as wheel:
    for path, data in files.items():
        wheel.writestr(path, data)
