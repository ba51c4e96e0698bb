"""The NCCL plugin under `stagger run`, with a stand-in for NCCL and no Slurm."""

import json
import re
import shutil
import sys
from itertools import pairwise

import pytest

import nccl
from cluster import ROOT

FILE = "libnccl-profiler-stagger.so"
LIBRARY = ROOT / "build/lib/stagger" / FILE
# A slot that allows drift is kept to from the first iteration, however busy the machine is.
SLOT = {"STAGGER_PERIOD_MS": 250, "STAGGER_EARLY_MS": 1, "STAGGER_LATE_MS": 1}
HOLD = SLOT | {"STAGGER_NCCL": "hold"}
SUMMARY = r"in NCCL: (\d+) iterations, mean ([\d.]+) ms, waited ([\d.]+) s.*; (\d+) bytes left"
SHOW = ["/bin/sh", "-c", "echo $NCCL_PROFILER_PLUGIN"]
# It runs a host, and harms the follower or the slot file once the gate has been passed.
VANDAL = """
import os, random, subprocess, sys, time
host, path = subprocess.Popen(sys.argv[2:]), os.environ["STAGGER_SLOT_FILE"]
file, noise = os.open(path, os.O_RDWR), random.Random(1)
while b"stands back" not in os.pread(file, 512, 0):
    time.sleep(0.01)
if "kill" in sys.argv[1]:
    os.kill(int(path.split("/")[2]), 9)
size = os.fstat(file).st_size
while host.poll() is None:
    if "garbage" in sys.argv[1]:
        os.pwrite(file, noise.choice([noise.randbytes(size), b"\\xff" * size, bytes(size)]), 0)
    time.sleep(0.05)
sys.exit(host.returncode)
"""


@pytest.fixture
def ddp(tmp_path):
    return nccl.write(tmp_path, "ddp")


def summary(said):
    return [float(number) for number in re.search(SUMMARY, said).groups()]


def held(steps_ms):
    """Alone, a step takes 40 ms. After a while, the job tries running without its slot."""
    return sum(ms > 200 for ms in steps_ms)


def assert_one_gate_in_each_step(gates):
    """On a busy machine, the follower may be slow to place it."""
    assert {after - before for before, after in pairwise(gates[7:])} == {1}


@pytest.mark.parametrize("way", ["", "graph=1", "pxn=1"])
@pytest.mark.parametrize("name", nccl.LISTS)
def test_it_counts_every_byte_and_holds_each_step_once(tmp_path, name, way):
    played = nccl.play(nccl.write(tmp_path, name), f"steps=16 compute_ms=30 {way}", **HOLD)
    assert_one_gate_in_each_step(played["gates"])
    count, _, waited_s, sent = summary(played["said"])
    assert (count, sent) == (played["gates"][-1], played["bytes"])
    assert waited_s > 0
    assert held(played["steps_ms"]) >= 5


@pytest.mark.skipif(not nccl.AICB, reason="needs STAGGER_CORPUS")
@pytest.mark.parametrize(("path", "stage"), nccl.STAGES, ids=lambda it: str(it).split("/")[-1][:11])
def test_each_aicb_list_is_found_in_five_steps_and_kept_through_pauses(tmp_path, path, stage):
    options = f"stage={stage} steps=21 compute_ms=80 pause_every=5"
    played = nccl.play(nccl.write(tmp_path, path), options)
    assert played["laps_ms"][4] > 80
    # An evaluation may pass the gate of the step after it.
    gates = played["gates"]
    assert gates[20] - gates[8] == 12
    assert summary(played["said"])[3] == played["bytes"]


def test_unless_asked_it_only_measures(ddp):
    played = nccl.play(ddp, "steps=30 compute_ms=20", **SLOT)
    assert_one_gate_in_each_step(played["gates"])
    assert summary(played["said"])[2] == 0
    assert nccl.play(ddp, "steps=8", STAGGER_NCCL="off")["gates"][-1] == 0


@pytest.mark.parametrize(("value", "said"), [("", ""), ("0", 'STAGGER_NCCL is "0"')])
def test_a_bad_variable_does_not_keep_the_command_from_running(value, said):
    done = nccl.run(*SHOW, STAGGER_NCCL=value, STAGGER_MODEL="")
    assert (done.stdout, bool(done.stderr)) == (f"{LIBRARY}\n", bool(said))
    assert said in done.stderr


def test_after_an_abort_the_new_communicators_have_the_gate(ddp):
    played = nccl.play(ddp, "steps=20 compute_ms=30 abort_at=5", **HOLD)
    assert played["gates"][19] - played["gates"][13] == 6
    assert held(played["steps_ms"][5:]) >= 5
    assert summary(played["said"])[3] == played["bytes"]


def test_all_ranks_on_the_node_wait_for_one_release(ddp):
    host = f"{nccl.HOST} list={ddp} steps=20 compute_ms=30"
    other = f"(unset STAGGER_SLOT_FILE; {host} > {ddp}.json)"
    done = nccl.run("/bin/sh", "-c", f"{other} & {host}; wait", **HOLD)
    first, second = json.loads(done.stdout), json.loads(ddp.with_suffix(".list.json").read_text())
    assert min(held(played["steps_ms"]) for played in (first, second)) >= 5
    assert first["gates"][12] - first["gates"][8] == 4
    assert summary(done.stderr)[3] == first["bytes"] + second["bytes"]


@pytest.mark.parametrize(("every", "keeps_it"), [(1, False), (3, True)])
def test_the_python_gate_stands_back_unless_the_plugin_mistakes_its_steps(ddp, every, keeps_it):
    code = (
        "import stagger, subprocess, sys\n"
        "host = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)\n"
        f"waits = [stagger.gate() for step, _ in enumerate(host.stdout) if step % {every} == 0]\n"
        "print(any(waits[len(waits) // 2 :]))"
    )
    host = [nccl.HOST, f"list={ddp}", "steps=70", "ticks=1", "compute_ms=20"]
    done = nccl.run(sys.executable, "-c", code, *host, **HOLD | {"STAGGER_PERIOD_MS": 30})
    assert done.stdout == f"{keeps_it}\n"
    assert done.stderr.count("the one in the program stands back") == 1
    assert done.stderr.count("does not find the program's steps") == keeps_it


@pytest.mark.parametrize("harm", ["kill", "garbage", "kill-and-garbage"])
def test_it_never_hangs_when_the_follower_dies_or_the_slot_file_is_garbage(ddp, harm):
    host = [nccl.HOST, f"list={ddp}", "steps=30", "compute_ms=20"]
    done = nccl.run(sys.executable, "-c", VANDAL, harm, *host, **HOLD)
    assert len(json.loads(done.stdout)["steps_ms"]) == 30
    assert "panicked" not in done.stderr


@pytest.mark.parametrize("way", ["abort_at=9 pause_every=4", "graph=1 pxn=1"])
def test_it_is_clean_under_valgrind(tmp_path, way):
    checks = "--error-exitcode=9 --trace-children=yes --leak-check=full -q --show-possibly-lost=no"
    checks += " --errors-for-leak-kinds=definite"
    host = [nccl.HOST, f"list={nccl.write(tmp_path, 'hsdp')}", "steps=12", *way.split()]
    done = nccl.run(shutil.which("valgrind"), *checks.split(), *host, **HOLD)
    assert "==" not in done.stderr
    assert summary(done.stderr)[0] > 0


def test_a_process_that_finds_no_follower_says_so_and_runs(ddp):
    done = nccl.run("/bin/sh", "-c", f"STAGGER_NCCL_KEY=1 {nccl.HOST} list={ddp} steps=2")
    assert done.stderr.count("neither counts nor holds this process") == 1


@pytest.mark.parametrize(
    ("theirs", "loaded", "said"),
    [
        ("", LIBRARY, ""),
        ("stagger", LIBRARY, ""),
        ("inspector", "inspector", 'stands aside: NCCL has the profiler "inspector"'),
        ("NONE", "NONE", "stands aside"),
        ("inspector,stagger", f"inspector,{LIBRARY}", "runs beside"),
    ],
)
def test_it_displaces_no_profiler_that_is_named(theirs, loaded, said):
    done = nccl.run(*SHOW, NCCL_PROFILER_PLUGIN=theirs, STAGGER_MODEL="")
    assert done.stdout == f"{loaded}\n"
    assert said in done.stderr
    assert done.stderr.count("\n") == bool(said)


@pytest.mark.parametrize(
    ("name", "content", "stands_aside"),
    [
        (".nccl.conf", b"NCCL_DEBUG=WARN\nNCCL_PROFILER_PLUGIN=theirs\n", True),
        ("libnccl-profiler.so", b"", True),
        ("librccl-profiler.so", b"", True),
        ("libnccl-net.so", b"\0ncclNet_v10\0ncclProfiler_v5\0", True),
        ("libnccl-net.so", b"\0ncclNet_v10\0", False),
    ],
)
def test_it_displaces_no_profiler_that_nccl_finds_itself(tmp_path, name, content, stands_aside):
    (tmp_path / name).write_bytes(content)
    done = nccl.run(*SHOW, HOME=tmp_path, LD_LIBRARY_PATH=tmp_path)
    assert (done.stdout == "\n", "stands aside" in done.stderr) == (stands_aside, stands_aside)


def test_in_a_container_it_is_beside_the_command_or_is_missed_aloud(tmp_path):
    inner = [shutil.copy(ROOT / "build/bin/stagger", tmp_path), "run", "--nccl=measure", *SHOW]
    done = nccl.run("--nccl=off", *inner)
    assert (done.stdout, f"there is no {FILE}" in done.stderr) == ("\n", True)
    shutil.copy(LIBRARY, tmp_path)
    assert nccl.run("--nccl=off", *inner).stdout == f"{tmp_path / FILE}\n"
