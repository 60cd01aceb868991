"""The SARIF report, and the CI job and pytest line that the manual gives."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest
import yaml
from reports.support import HOSTILE, dryfit_command, example, outcome_of, valid_run
from running import environment, write

import dryfit
from dryfit.diagnosis.catalogue import CAUSES
from dryfit.findings import Coverage, Location, Operand, Report, Sample, TrailStep
from dryfit.report.as_sarif import render
from dryfit.report.notebook_lines import line_in_file
from dryfit.report.outcome import Outcome

ROOT = Path(__file__).parents[2]
RESHAPE = CAUSES["reshape-size"]


@pytest.fixture(autouse=True)
def in_a_repository(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


def uri_of(location):
    return location["physicalLocation"]["artifactLocation"]["uri"]


def test_the_documented_job_reports_on_the_line_to_change(tmp_path):
    job = yaml.safe_load(example("automation.md", "yaml"))["jobs"]["dryfit"]["steps"]
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    (given,) = [step["with"] for step in job if "dryfit" in step.get("uses", "")]
    assert given.keys() <= action["inputs"].keys()
    (script,) = [step["run"] for step in action["runs"]["steps"] if step.get("id") == "dryfit"]
    (project := tmp_path / "my project").mkdir()
    write(project, f"import sys; assert sys.argv[1:] == ['a $(b)']\n{RESHAPE.faulty}")
    variables = environment(
        PYTHON=sys.executable,
        COMMAND=action["inputs"]["command"]["default"],
        ARGS=f"{given['args']} 'a $(b)'",
        RUNNER_TEMP=str(tmp_path),
        GITHUB_OUTPUT=str(tmp_path / "outputs"),
    )
    bash = ["bash", "-e", "-o", "pipefail", "-c", script]  # as GitHub runs it
    assert subprocess.run(bash, cwd=project, env=variables, input=b"").returncode == 1
    outputs = dict(line.split("=", 1) for line in (tmp_path / "outputs").read_text().splitlines())
    assert outputs.keys() == action["outputs"].keys()
    assert Path(outputs["html"]).exists()
    run = valid_run(Path(outputs["sarif"]).read_text())
    (result,) = run["results"]
    assert (result["ruleId"], result["level"]) == ("reshape-size", "error")
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == "reshape-size"
    best = dryfit.check(project / "train.py", ["a $(b)"]).findings[0].change_at[0]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20project/train.py"},
        "region": {"startLine": best.line},
    }


def test_the_documented_hooks_run(tmp_path):
    hooks = {h["id"]: h for h in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
    config = (ROOT / "docs/automation.md").read_text().split("```yaml")[2].partition("```")[0]
    write(tmp_path, RESHAPE.faulty)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/photo.png").write_text("not an image")
    used = yaml.safe_load(config)["repos"][0]["hooks"]
    assert [hook["id"] for hook in used] == list(hooks)
    for hook in used:
        words = shlex.split(hooks[hook["id"]]["entry"])[1:]
        assert dryfit_command(tmp_path, *words, *hook["args"]).returncode == 1


@pytest.mark.parametrize(
    ("source", "status", "says"),
    [
        (RESHAPE.fixed, 0, "1 passed"),
        (RESHAPE.faulty, 1, "ShapeFault: train.py:"),
        ("open('absent.csv')", 1, "AssertionError: inconclusive"),
    ],
    ids=["fits", "faulty", "inconclusive"],
)
def test_the_documented_pytest_line(source, status, says, tmp_path):
    write(tmp_path, source)
    (tmp_path / "test_shapes.py").write_text(example("automation.md", "python"))
    plain = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], env=plain, capture_output=True, text=True
    )
    assert done.returncode == status
    assert says in done.stdout


def test_the_schema_refuses_a_wrong_log():
    with pytest.raises(jsonschema.ValidationError):
        valid_run(render(outcome_of(severity="fatal")))


def test_a_trail_is_a_code_flow():
    steps = (
        TrailStep("pool", (4,), Location("a.py", 3), "8 becomes 4"),
        TrailStep("x", (2,), None, ""),
    )
    operands = (Operand("y", (2,), None, steps), Operand(None, (None,), None))
    (result,) = valid_run(render(outcome_of(operands=operands)))["results"]
    (step,) = result["codeFlows"][0]["threadFlows"][0]["locations"]
    assert step["location"]["message"]["text"] == "pool gives [4]: 8 becomes 4"
    assert [uri_of(place) for place in result["locations"]] == ["unknown-file"]  # for GitHub


def test_a_finding_with_no_code_stands_on_its_first_sample():
    samples = (Sample(("/elsewhere/a b.png",)), *[Sample(("s3://bucket/b.png",))] * 9_999)
    (result,) = valid_run(render(outcome_of(samples=samples)))["results"]
    assert uri_of(result["locations"][0]) == "file:///elsewhere/a%20b.png"
    assert {uri_of(place) for place in result["relatedLocations"]} == {"s3/bucket/b.png"}
    assert "s3://bucket/b.png" in result["message"]["text"]
    assert "10,000 offending samples" in result["message"]["text"]
    assert len(result["message"]["text"]) < 1000


def test_names_stay_text():
    outcome = outcome_of(
        message=HOSTILE, raised_at=Location(HOSTILE, 0), samples=(Sample((HOSTILE,)),)
    )
    (result,) = valid_run(render(outcome))["results"]
    assert unquote(uri_of(result["locations"][0]), errors="surrogateescape") == HOSTILE
    assert "{{0}}[a] (b)" in result["message"]["text"]
    assert "](" not in result["message"]["text"]


@pytest.mark.parametrize("verdict", ["fits", "inconclusive"])
def test_an_unfinished_check_is_no_success(verdict):
    run = valid_run(render(Outcome(Report(verdict, coverage=Coverage(not_covered=("the rest",))))))
    (invocation,) = run["invocations"]
    assert (run["results"], invocation["executionSuccessful"]) == ([], verdict == "fits")
    assert invocation["toolExecutionNotifications"][0]["message"]["text"] == "not covered: the rest"


@pytest.mark.parametrize("source", [["a\n", "\n", "b\n", "c"], "a\n\nb\nc"])
def test_a_cells_line_is_found_in_the_file(source, tmp_path):
    text = json.dumps({"cells": [{"source": ["b\n"]}, {"source": source}]}, indent=1)
    (tmp_path / "n.ipynb").write_text(text)
    rows = text.split("\n")
    assert line_in_file("n.ipynb", 1, 1) < line_in_file("n.ipynb", 2, 3)
    assert "b\\n" in rows[line_in_file("n.ipynb", 2, 3) - 1]
    assert 'c"' in rows[line_in_file("n.ipynb", 2, 4) - 1]
    assert line_in_file("n.ipynb", 2, 5) is line_in_file("absent.ipynb", 1, 1) is None
