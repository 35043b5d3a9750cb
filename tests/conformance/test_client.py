"""Every client scenario of the official conformance suite, with no failure and no warning."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import PROGRAMS, node

pytestmark = [pytest.mark.interop, pytest.mark.slow, pytest.mark.timeout(400)]

PROGRAM = shlex.join([sys.executable, "-W", "error", str(Path(__file__).with_name("client.py"))])
# The suite starts all its clients at once, and sse-retry allows only 200 ms of delay.
STAGGERED = f'[ "$MCP_CONFORMANCE_SCENARIO" = sse-retry ] || sleep 2; {PROGRAM}'
REVISIONS = ["2025-11-25", "2026-07-28"]

#: The scenarios that pass by making the client give up, and what it must then say.
REFUSALS = {
    "auth/iss-normalized": "was answered by",
    "auth/iss-supported-missing": "lacks the iss",
    "auth/iss-unexpected": "was answered by",
    "auth/iss-wrong-issuer": "was answered by",
    "auth/metadata-issuer-mismatch": "cannot be trusted",
    "auth/resource-mismatch": "describes",
    "auth/scope-retry-limit": "AuthError",
    "sep-2640-client-verify-digest": "is not the file that was listed",
    "sep-2640-client-verify-frontmatter": "has other frontmatter",
    "sep-2640-client-verify-size": "is not the file that was listed",
}


def suite(*arguments):
    program = PROGRAMS / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
    command = node("--import", (PROGRAMS / "listen-at-once.mjs").as_uri(), program, *arguments)
    return subprocess.run(command, capture_output=True, text=True)


def listed(*arguments):
    text = suite("list", "--client", *arguments).stdout.partition("Client scenarios")[2]
    names = set(re.findall(r"^ +- ([\w/-]+)(?! \[server)(?!\S)", text, re.M))
    assert names
    return names


def run(folder, client, *arguments):
    """Run the client. Gives each scenario's faults, which the suite's exit code may overlook."""
    done = suite("client", "--command", client, "--timeout", 200_000, "-o", folder, *arguments)
    faults = {}
    for file in folder.rglob("checks.json"):
        name = re.sub(r"-\d{4}-\d\d-\d\dT.*", "", file.parent.relative_to(folder).as_posix())
        checks = json.loads(file.read_text())
        faults[name] = [each for each in checks if each["status"] in ("FAILURE", "WARNING")]
        if not any(each["status"] == "SUCCESS" for each in checks):
            faults[name].append("no check ran")
        said = file.with_name("stderr.txt").read_text()
        # Tools with invalid header annotations are left out of a listing with a warning.
        said = re.sub(r"(?m)^.*x-mcp-header.*\n", "", said)
        if REFUSALS[name] not in said if name in REFUSALS else said:
            faults[name].append(f"the client said: {said}")
    assert done.returncode == 0 or any(faults.values()), done.stdout + done.stderr
    return faults


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_requirements_of_a_revision(tmp_path, revision):
    faults = run(tmp_path, STAGGERED, "--requirements", revision)
    assert {name: found for name, found in faults.items() if found} == {}
    assert set(faults) == listed("--requirements", revision)


def test_the_scenarios_that_no_revision_requires(tmp_path):
    rest = listed().difference(*(listed("--requirements", each) for each in REVISIONS))
    assert "auth/2025-03-26-oauth-endpoint-fallback" in rest
    for number, name in enumerate(sorted(rest)):
        assert run(tmp_path / str(number), PROGRAM, "--scenario", name) == {name: []}
