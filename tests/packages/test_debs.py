"""The Debian packages as files: what lintian says of them, and the licences in them."""

import gzip
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NAMES = ["stagger", "stagger-slurm-plugin"]


def run(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def debs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debs")
    run(ROOT / "packaging/deb", folder)
    return {name: next(folder.glob(f"{name}_*.deb")) for name in NAMES}


def documents(debs, name, folder):
    run("dpkg-deb", "--extract", debs[name], folder)
    return folder / "usr/share/doc" / name


def test_lintian_finds_no_error(debs):
    run("lintian", "--no-cfg", "--allow-root", "--fail-on=error", *debs.values())


@pytest.mark.parametrize("name", NAMES)
def test_each_override_has_its_reason(name):
    lines = (ROOT / "packaging/lintian" / name).read_text().splitlines()
    overrides = [at for at, line in enumerate(lines) if not line.startswith("#")]
    assert all(at > 0 and lines[at - 1].startswith("# ") for at in overrides)


@pytest.mark.parametrize("name", NAMES)
def test_the_copyright_file_gives_or_names_every_licence(debs, name, tmp_path):
    text = (documents(debs, name, tmp_path) / "copyright").read_text()
    assert " ".join((ROOT / "LICENSES/MIT.txt").read_text().split()[-100:]) in " ".join(
        word for word in text.split() if word != "."
    )
    named = re.findall(r"/usr/share/common-licenses/([\w.-]+)\.\n", text)
    assert named == ["Apache-2.0", "GPL-2"]


@pytest.mark.parametrize(
    ("name", "file", "words"),
    [
        ("stagger", "MIT.txt", "Permission is hereby granted"),
        ("stagger", "Apache-2.0.txt", "Version 2.0, January 2004"),
        ("stagger-slurm-plugin", "GPL-2.0.txt", "Version 2, June 1991"),
    ],
)
def test_each_package_has_the_texts_of_its_own_licences(debs, name, file, words, tmp_path):
    assert words in (documents(debs, name, tmp_path) / "LICENSES" / file).read_text()


def test_every_crate_in_the_command_has_its_notice(debs, tmp_path):
    packed = documents(debs, "stagger", tmp_path) / "THIRD-PARTY.txt.gz"
    notices = gzip.decompress(packed.read_bytes()).decode()
    # A crate that can panic leaves the path of its source in the program.
    program = (tmp_path / "usr/bin/stagger").read_bytes()
    crates = set(re.findall(rb"/registry/src/[^/]+/([\w-]+)-(\d+\.\d+\.\d+)", program))
    assert len(crates) > 20
    for name, version in crates:
        assert f"======== {name.decode()} {version.decode()}" in notices
    assert "Permission is hereby granted" in notices
    assert "Redistribution and use in source and binary forms" in notices
