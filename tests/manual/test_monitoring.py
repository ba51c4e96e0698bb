"""The alert rules and the dashboard, held to Prometheus's own tool and to stagger's metrics."""

import json
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CONF = ROOT / "conf"
SOURCES = [ROOT / "src/controller/metrics.rs", ROOT / "src/audit/metrics.rs"]
PANELS = json.loads((CONF / "dashboard.json").read_text())["panels"]


def promtool(*words):
    done = subprocess.run(["promtool", *words], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_are_valid():
    promtool("check", "rules", CONF / "alerts.yml")


def test_the_rules_pass_their_cases():
    promtool("test", "rules", CONF / "alerts-test.yml")


def test_each_rule_has_a_case_that_fires_and_one_that_is_silent():
    alerts = set(re.findall(r"- alert: (\w+)", (CONF / "alerts.yml").read_text()))
    cases = (CONF / "alerts-test.yml").read_text()
    assert alerts == set(re.findall(r"alertname: (\w+)\s+eval_time: \w+\s+exp_alerts:", cases))
    assert alerts == set(re.findall(r"alertname: (\w+), eval_time: \w+ }", cases))


def test_every_query_of_the_dashboard_parses(tmp_path):
    rules = [
        {
            "record": f"panel{panel['id']}:{target['refId']}",
            "expr": target["expr"].replace("$__range", "1d"),
        }
        for panel in PANELS
        for target in panel["targets"]
    ]
    # JSON is YAML too.
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_every_panel_says_whether_it_is_measured_or_predicted():
    titles = [panel["title"] for panel in PANELS]
    assert [title for title in titles if not re.search("measured|predicted", title)] == []


@pytest.mark.parametrize("name", ["alerts.yml", "dashboard.json"])
def test_every_metric_is_in_the_sources(name):
    sources = "".join(path.read_text() for path in SOURCES)
    used = set(re.findall(r"\bstagger_(\w+?)(?:_total|_bucket)?\b", (CONF / name).read_text()))
    assert used
    assert {metric for metric in used if f'"{metric}"' not in sources} == set()
