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
