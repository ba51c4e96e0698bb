"""The Python gate's pieces, through a real follower and its UDP port."""

import pytest

import leader

LAPS = """
def laps(count, before=lambda: None):
    for _ in range(count):
        stagger.gate()
        time.sleep(0.03)
        before()
        time.sleep(0.005)
        with stagger.piece():
            time.sleep(0.02)

numbers = iter(range(1, 1000))
def claim(sender, job=8):
    sender.sendto(b"stgr\\x01" + struct.pack("<IIff", job, next(numbers), -1e9, 1000), leader)

laps(20)
"""


def said(code, **options):
    done = leader.run(LAPS + code, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_a_piece_waits_for_the_peer_and_the_peer_is_told():
    output = said("laps(10, lambda: claim(peer))\nprint(peer.recv(99)[:9])")
    assert "stgr\\x01\\x07\\x00\\x00\\x00" in output
    assert ", yielded " in output


def test_a_burst_is_announced_to_its_end_though_few_of_its_pieces_wake_the_leader():
    burst = """
import os
rung, write = [], os.write
os.write = lambda *args: rung.append(1) or write(*args)
peer.setblocking(False)
for _ in range(5):
    stagger.gate()
    time.sleep(0.1)
    while select.select([peer], [], [], 0)[0]:
        peer.recv(99)
    rung.clear()
    for _ in range(8):
        with stagger.piece():
            time.sleep(0.05)
peer.settimeout(5)
print([struct.unpack("<f", peer.recv(99)[-4:])[0] > 0 for _ in range(9)], len(rung) < 8)
"""
    assert f"{[True] * 8 + [False]} True" in said(f"import select{burst}")


def test_threads_that_are_held_together_all_send_and_make_one_piece():
    threads = """
import threading
from stagger._board import BEGIN, END, Pieces
marks, mark, together = [], Pieces.mark, threading.Barrier(4)
Pieces.mark = lambda self, kind: marks.append(kind) or mark(self, kind)

def send():
    with stagger.piece():
        together.wait(5)
        time.sleep(0.02)

for _ in range(10):
    stagger.gate()
    time.sleep(0.03)
    claim(peer)
    time.sleep(0.005)
    threads = [threading.Thread(target=send) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
print([kind for kind in marks if kind >= BEGIN] == [BEGIN, END] * 10)
"""
    output = said(threads)
    assert output.startswith("True")
    assert ", yielded " in output
    assert "Traceback" not in output


def test_a_signals_handler_may_send_a_piece_during_a_hold():
    alarmed = """
import signal
def send(*_):
    with stagger.piece():
        pass
signal.signal(signal.SIGALRM, send)
laps(10, lambda: (claim(peer), signal.setitimer(signal.ITIMER_REAL, 0.015)))
"""
    assert ", yielded " in said(alarmed)


@pytest.mark.parametrize("gated", [False, True])
def test_pieces_without_a_gate_are_named(gated):
    done = leader.run("with stagger.piece():\n    pass\n" + gated * "stagger.gate()")
    assert ("never called stagger.gate()" in done.stderr) != gated


def test_more_pieces_than_the_board_holds_do_not_stop_the_yielding():
    many = "for _ in range(5000):\n    with stagger.piece():\n        pass\n"
    assert ", yielded " in said(f"{many}laps(3)\nlaps(10, lambda: claim(peer))")


@pytest.mark.parametrize("step", [-40, -1, 1000])
def test_the_leader_catches_up_with_a_count_of_marks_that_has_jumped(step):
    """As when two threads mark at once, or a gate is killed as it marks. The first are lost."""
    jumped = f"""
from stagger._board import NEXT, RING
words = stagger.piece().words
words[NEXT] += {step}
laps(3)
stagger.gate()
time.sleep(0.5)
print("left", sum(bool(words[RING + (words[NEXT] - back) % RING]) for back in range(1, 7)))
"""
    assert "left 0" in said(jumped)


def test_a_gate_that_has_closed_its_descriptor_leaves_the_lock_free():
    closed = """
import fcntl, os
os.close(stagger._gate._gate.descriptor)
fcntl.flock(open(os.environ["STAGGER_SLOT_FILE"]), fcntl.LOCK_EX | fcntl.LOCK_NB)
print(stagger.piece() is not stagger._at_once)
"""
    assert said(closed).startswith("True")


def test_a_script_that_empties_the_slot_file_is_refused_and_not_killed():
    emptied = """
import os
try:
    open(os.environ["STAGGER_SLOT_FILE"], "w")
except PermissionError:
    laps(3)
"""
    assert "23 iterations" in said(emptied)


def test_a_forked_child_marks_no_pieces():
    forked = """
import os
if not os.fork():
    os._exit(stagger.piece() is stagger._at_once)
print(os.waitstatus_to_exitcode(os.wait()[1]), stagger.piece() is stagger._at_once)
"""
    assert said(forked).startswith("1 False")


def test_a_child_that_is_forked_in_a_piece_does_not_end_it():
    forked = """
import os
from stagger._board import NEXT
with stagger.piece():
    words = stagger.piece().words
    before, child = words[NEXT], os.fork()
    if child:
        os.wait()
        print("marks:", words[NEXT] - before)
if not child:
    os._exit(0)
"""
    assert said(forked).startswith("marks: 0")


@pytest.mark.parametrize(
    "sender",
    [
        "claim(socket.socket(type=socket.SOCK_DGRAM))",
        "claim(peer, job=9)",
        "peer.sendto(b'stgr', leader)",
    ],
)
def test_no_one_else_is_believed(sender):
    assert ", yielded " not in said(f"laps(10, lambda: {sender})")


@pytest.mark.parametrize("yielding", [False, True])
def test_a_port_is_open_only_if_the_token_says_so(yielding):
    code = "print(f':{leader[1]:04X} ' in open('/proc/net/udp').read())"
    assert said(code, yielding=yielding).startswith(str(yielding))


def test_a_port_that_is_taken_is_named_and_the_job_goes_on():
    taken = "mine = socket.socket(type=socket.SOCK_DGRAM)\nmine.bind(leader)\n"
    assert "cannot open its UDP port" in leader.run(taken + LAPS).stderr


def test_a_gate_without_pieces_is_named():
    done = leader.run("for _ in range(40):\n    stagger.gate()\n    time.sleep(0.05)")
    assert "its gate marks no pieces" in done.stderr


def test_marks_never_reach_a_file_that_has_taken_a_pipes_number(tmp_path):
    reuse = f"""
import os
checkpoint = os.open({str(tmp_path / "checkpoint")!r}, os.O_RDWR | os.O_CREAT)
pieces = stagger._gate._gate.pieces
os.dup2(checkpoint, pieces.marks.descriptor)
os.dup2(checkpoint, pieces.holds.descriptor)
laps(3)
"""
    assert "23 iterations" in said(reuse)
    assert not (tmp_path / "checkpoint").read_bytes()


def test_a_flood_is_named():
    flood = "laps(40, lambda: [peer.sendto(b'', leader) for _ in range(3000)])"
    assert "is flooded" in said(flood)
