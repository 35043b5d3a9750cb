"""What a user gets from pip, outside the checkout and with no extras."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support.programs import ROOT, program


def run(*command, cwd=None, check=True):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_quickstart_runs_once_installed(tmp_path, source):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists() and program("git"):
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "pip", "install", package)
    shutil.copy(ROOT / "examples" / "quickstart.py", tmp_path)
    assert "Forecast(city='Oslo'" in run(scripts / "python", "quickstart.py", cwd=tmp_path)
    (installed,) = (tmp_path / "venv").glob("**/site-packages/mcpline")
    assert (installed / "py.typed").exists()
    assert (installed / "explorer" / "static" / "index.html").exists()
    assert 'pip install ".[oauth]"' in run(
        scripts / "python", "-c", "import mcpline.oauth", check=False
    )


def test_the_oldest_versions_are_the_declared_ones():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {each.replace(">=", "==") for group in groups for each in group if ">=" in each}
    lines = (ROOT / "tests" / "oldest.txt").read_text("utf-8").splitlines()
    assert {line for line in lines if not line.startswith("#")} == declared
