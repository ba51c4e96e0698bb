"""Holds the manual to the product. It needs no cluster; STAGGER_COMMAND names the command.

The word after a block's opening fence picks its check in CHECKS, and a block with any other word
fails. With `file=NAME` after that word, the block is also a file for its page's commands.
"""

import functools
import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STAGGER = Path(os.environ.get("STAGGER_COMMAND", ROOT / "build/bin/stagger")).resolve()
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^( *)(```+|~~~+)([^\n]*)\n(.*?)^ *\2 *$", re.MULTILINE | re.DOTALL)
# These need Slurm, a job or a node's traffic, so only their words and flags are checked.
LIVE = ("run", "status", "doctor", "hostfile", "mimic", "ration", "profile record")
LIVE += ("report", "collect", "profile forget")
# It is too slow to run here. The Rust test that keeps the README's picture fresh runs it.
PICTURE = "--svg example.svg"
SLURM = {"sacct", "sbatch", "scontrol", "squeue", "srun"}


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    kind: str
    file: str | None
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


@functools.cache
def blocks(page):
    text, found = page.read_text(), []
    for match in FENCED.finditer(text):
        kind, _, file = match[3].strip().partition(" file=")
        body = re.sub(f"(?m)^{match[1]}", "", match[4])
        found.append(Block(page, text.count("\n", 0, match.start()) + 1, kind, file or None, body))
    return found


def prose(page):
    return FENCED.sub("", page.read_text())


def run(folder, *words, text=""):
    """Both streams together. No Slurm command is on the path, and no cluster's file is read."""
    return subprocess.run(
        words,
        cwd=folder,
        env={"PATH": f"{folder}/bin", "SLURM_CONF": f"{folder}/bin/none", "TMPDIR": str(folder)},
        input=text,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
        check=False,
    )


def succeeds(folder, *words, text=""):
    done = run(folder, *words, text=text)
    assert done.returncode == 0, done.stdout
    return done.stdout


def installed(program):
    path = shutil.which(program)
    assert path, f"{program} is not installed"
    return path


@pytest.fixture
def folder(tmp_path):
    """Stands for a clone, with stagger installed."""
    assert STAGGER.exists(), "build the command, or name it in STAGGER_COMMAND"
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/stagger").symlink_to(STAGGER)
    (tmp_path / "bin/cat").symlink_to(installed("cat"))
    return tmp_path


# Commands


def commands(line):
    """The simple commands of a line of shell, each without its leading variables."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    for is_operator, words in itertools.groupby(lexer, lambda word: not word.strip("();<>|&")):
        command = list(itertools.dropwhile(lambda word: re.match(r"\w+=", word), words))
        if command and not is_operator:
            yield command


@functools.cache
def help_of(*subcommand):
    return subprocess.check_output([STAGGER, "help", *subcommand], text=True)


def check_stagger(words):
    """Holds the words after `stagger` to the command's help, since running them may do things."""
    subcommand, rest = [], list(words)
    while rest and rest[0][0] != "-" and "\nCommands:\n" in help_of(*subcommand):
        offered = help_of(*subcommand).split("\nCommands:\n")[1].split("\n\n")[0]
        assert re.search(rf"(?m)^  {re.escape(rest[0])} ", offered), f"no subcommand in {words}"
        subcommand.append(rest.pop(0))
    usage = help_of(*subcommand)
    takes_value = dict(re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)( <)?", usage))
    while rest:
        flag, joined, _ = rest[0].partition("=")
        if "<COMMAND>..." in usage and (flag == "--" or flag[0] != "-"):
            return check_command(rest[flag == "--" :])
        assert flag[:2] != "--" or flag in takes_value, f"stagger {subcommand} has no {flag}"
        del rest[: 2 if takes_value.get(flag) and not joined else 1]


def check_make(words):
    makefile = (ROOT / "Makefile").read_text()
    targets = " ".join(re.findall(r"(?m)^([\w /.-]+):(?!=)", makefile)).split()
    for word in words:
        name, is_variable, _ = word.partition("=")
        if is_variable:
            assert re.search(rf"\b{name}\b", makefile), f"the Makefile has no variable {name}"
        else:
            assert word in targets or word[0] == "-", f"the Makefile has no target {word}"


def check_command(words):
    program, rest = Path(words[0]).name, words[1:]
    if program == "stagger":
        check_stagger(rest)
    elif program == "make":
        check_make(rest)
    elif program in SLURM and "--wrap" in rest:
        check_line(rest[rest.index("--wrap") + 1])
    elif program in SLURM and "stagger" in rest:
        check_command(rest[rest.index("stagger") :])


def check_line(line):
    for words in commands(line):
        check_command(words)


def runs_here(line):
    program, *rest = next(commands(line), [""])
    if program != "stagger":
        return program == "cat"
    return "--scenario" in rest or not " ".join(rest).startswith((*LIVE, "explain"))


def lines(script):
    return script.replace("\\\n", " ").splitlines()


def check_syntax(script, folder):
    succeeds(
        folder, installed("shellcheck"), "--shell=bash", "--severity=warning", "-", text=script
    )


def is_shown_by(output, shown):
    """A line `...` stands for any lines, and `...` within a line for any text in that line."""

    def pattern(line):
        cut = map(re.escape, line.rstrip().split("..."))
        return r"(?:.*\n)*" if line == "..." else ".*".join(cut) + r" *\n"

    return re.fullmatch("".join(map(pattern, shown.splitlines())), output)


# The kinds of block


def check_sh(block, folder):
    check_syntax(block.text, folder)
    for line in lines(block.text):
        check_line(line)
        if runs_here(line) and PICTURE not in line:
            succeeds(folder, installed("bash"), "-c", line)


def check_console(block, folder):
    """Each command follows a `$`, and its output follows the command."""
    before, *steps = re.split(r"(?m)^\$ ", block.text.replace("\\\n", " "))
    assert not before, "it must start with `$ `"
    for step in steps:
        line, _, shown = step.partition("\n")
        succeeds(folder, installed("bash"), "-n", text=line)
        check_line(line)
        if runs_here(line):
            output = succeeds(folder, installed("bash"), "-c", line)
            assert is_shown_by(output, shown), f"`{line}` prints:\n{output}"
        else:
            assert line.split()[0] in {"stagger", "make", *SLURM}, f"cannot check `{line}`"


def check_toml(block, folder):
    """A stagger.toml or a scenario, for the sample topology."""
    (folder / "conf/stagger.toml").write_text(block.text)
    succeeds(folder, STAGGER, "topology", "conf/slurm.conf")
    if "[[jobs]]" in block.text:
        succeeds(folder, STAGGER, "plan", "conf/stagger.toml")


def check_ini(block, folder):
    """A topology.conf, or lines of slurm.conf."""
    sample = (folder / "conf/slurm.conf").read_text()
    if re.search(r"(?m)^(Switch|Block)Name=", block.text):
        (folder / "conf/topology.conf").write_text(block.text)
    else:
        # stagger passes over the keys that it does not need, so it would miss a misspelt one.
        known = {line.lstrip("#") for line in sample.splitlines()}
        settings = {line for line in block.text.splitlines() if line and line[0] != "#"}
        assert settings <= known, "conf/slurm.conf must have these lines too"
        (folder / "conf/slurm.conf").write_text(sample + block.text)
    succeeds(folder, STAGGER, "topology", "--slurm-version=25.11", "conf/slurm.conf")


def check_python(block, folder):
    succeeds(folder, STAGGER, "run", sys.executable, "-c", block.text)


def check_c(block, folder):
    flags = ["-fsyntax-only", "-Wall", "-Werror", f"-I{ROOT}/include", "-xc", "-"]
    subprocess.run([installed("cc"), *flags], input=block.text, text=True, check=True)


def check_rust(block, folder):
    """An excerpt, so that the compiler checks it."""
    assert any(block.text in file.read_text() for file in ROOT.glob("src/**/*.rs"))


def check_text(block, folder):
    """A drawing, lines of a log, or a file that some command of the page reads."""
    assert not re.search(r"(?m)^(\$|stagger|make) ", block.text), "a command needs sh or console"
    shell = [other.text for other in blocks(block.page) if other.kind in ("sh", "console")]
    readers = [line.removeprefix("$ ") for text in shell for line in lines(text)]
    if block.file:
        assert any(block.file in line and runs_here(line) for line in readers), "nothing reads it"


CHECKS = {
    "sh": check_sh,
    "console": check_console,
    "toml": check_toml,
    "ini": check_ini,
    "python": check_python,
    "c": check_c,
    "rust": check_rust,
    "text": check_text,
}


@pytest.mark.parametrize("block", [block for page in PAGES for block in blocks(page)], ids=str)
def test_a_block_is_true(block, folder):
    assert block.kind in CHECKS, f"after the opening fence, write one of {', '.join(CHECKS)}"
    for other in blocks(block.page):
        if other.file:
            (folder / other.file).write_text(other.text)
    CHECKS[block.kind](block, folder)


# The text between the blocks

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_every_fence_is_closed(page):
    assert not re.search("```|~~~", prose(page))


@each_page
def test_the_commands_within_sentences_exist(page):
    for span in re.findall(r"`([^`]+)`", prose(page)):
        if span.startswith(("stagger ", "make ")):
            check_line(span.replace("\n", " "))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_names_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_reference_has_every_key(folder):
    """The command answers an unknown key with a list of those that may stand there."""

    def keys(header):
        (folder / "conf/stagger.toml").write_text(f"{header}\nunknown = 0\n")
        said = run(folder, STAGGER, "topology", "conf/slurm.conf").stdout
        return re.findall(r"`(\w+)`", said.partition("unknown field `unknown`")[2])

    top = keys("")
    assert "fabric" in top
    headers = [form.format(key) for key in top for form in ("[{}]", "[[{}]]", "[{}.name]")]
    every = {*top, *keys("[[fabric.override]]"), *itertools.chain(*map(keys, headers))}
    reference = (ROOT / "docs/configuration.md").read_text()
    assert {
        key for key in every if not re.search(rf"[`\[.]{key}[`\].]|\b{key} =", reference)
    } == set()


# The samples


@pytest.mark.parametrize("name", sorted(script.name for script in ROOT.glob("conf/*.sbatch")))
def test_a_sample_script_uses_real_commands(name):
    for line in lines((ROOT / "conf" / name).read_text()):
        check_line(line)


def test_the_sample_configuration_loads(folder):
    succeeds(folder, STAGGER, "topology", "conf/slurm.conf")
