"""The page of `stagger report`, in a real browser. The history here also fixes its version 1."""

import html
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests/cluster"))
from browser import chromium  # noqa: E402

STAGGER = Path(os.environ.get("STAGGER_COMMAND", ROOT / "build/bin/stagger")).resolve()
NAME = "</td><script>document.title='x'</script><img src=y> & \"BODY' TITLE"
# The page itself may run no script, so another one looks at it.
PROBE = """<iframe src=page.html width=WIDTH height=900></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (what) => [...page.querySelectorAll(what)];
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    cells: all("td").map((it) => it.textContent),
    foreign: all("script, img, link, [src], [href]").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    bars: all("section").map((it) => [...it.querySelectorAll("b")].map((bar) => bar.offsetWidth)),
    headings: all("h2").map((it) => it.textContent),
  });
};
</script>"""


def line(job):
    from_ms, is_control = int(1000 * time.time()) - 3_600_000 * (job + 2), job % 4 == 0
    lost_ms = 720_000 if is_control else 360_000
    run = {"job": job, "started_ms": from_ms, "name": NAME, "account": NAME * (job % 2), "gpus": 8}
    run["treatment"] = "control" if is_control else "active"
    cause = {"blame": "shared", "ms": lost_ms, "at": {"links": [NAME]}, "job": 1}
    loss = {"all": [1000, 3.6e6], "best_ms": 3.6e6 - lost_ms, "causes": [cause]}
    spell = {"run": run, "from_ms": from_ms, "to_ms": from_ms + 3_600_000, "last": True}
    return json.dumps({"version": 1, "data": {"spell": spell | {"loss": loss}}}) + "\n"


@pytest.mark.parametrize("width", [380, 1200])
def test_the_page_shows_the_report_and_names_stay_text(tmp_path, width):
    (tmp_path / "history").mkdir()
    (tmp_path / "history/000001.jsonl").write_text("".join(map(line, range(40))))
    report = [STAGGER, "report", "--state", tmp_path, "--html", tmp_path / "page.html"]
    table = subprocess.check_output(report, text=True)
    (tmp_path / "probe.html").write_text(PROBE.replace("WIDTH", str(width)))
    flags = ["--allow-file-access-from-files", f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    browse = [*chromium(), *flags, f"file://{tmp_path}/probe.html"]
    shown = subprocess.run(browse, capture_output=True, text=True, timeout=120, check=True).stdout
    page = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", shown)[1]))

    assert page["title"].startswith("What the network cost")
    assert "The network cost 40.0 GPU-hours" in table
    assert all(sentence in page["text"] for sentence in table.splitlines()[:3])
    assert page["cells"].count(NAME) > 20
    assert (page["foreign"], page["overflow"]) == (0, 0)
    bars = dict(zip(page["headings"], page["bars"], strict=True))["Lost, by job"]
    assert bars[0] == pytest.approx(2 * bars[-1], abs=2)
    assert bars[-1] > 20
