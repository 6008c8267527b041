"""`hadal nki`, `pytest --hadal` and `install`, each in a process of its own, and the code that the docs show."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
KERNEL = """
import sys
import numpy as np
import nki
import nki.isa as nisa
import nki.language as nl

@nki.jit
def logarithm(x):
    out = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    loaded = nl.load(x)
    nl.store(out, nl.log(loaded))
    return out
"""


def python(*words, **options):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, **options)


def hadal(*words, **options):
    return python("-m", "hadal", *words, **options)


@pytest.fixture
def script(tmp_path):
    def write(body, name="script.py"):
        (tmp_path / name).write_text(KERNEL + body)
        return tmp_path / name

    return write


def test_a_script_gets_its_arguments_version_and_target(script):
    path = script("print(sys.argv[1:], __name__, nki.__version__, nisa.get_nc_version().name)")
    done = hadal("nki", "--nki-version", "0.3", path, "--size", "4", "--target=trn2", "--", "--check")
    assert (done.returncode, done.stdout) == (0, "['--size', '4', '--check'] __main__ 0.3.0 gen3\n")


def test_each_kernel_is_checked_profiled_and_saved_once(script, tmp_path):
    path = script("for _ in range(2): logarithm(np.ones((2, 3), np.float32))")
    done = hadal("nki", "--check", "--profile", "--save", tmp_path / "saved", path)
    assert done.returncode == 0 and done.stderr.count("== logarithm(x: float32[2, 3])") == 1
    assert all(words in done.stderr for words in ("no findings", "Hadal's schedule", "script.py:12"))
    saved = tmp_path / "saved/logarithm"
    assert "Hadal's schedule" in (saved / "profile.html").read_text()
    for name in ("program.neff", "program.hasm"):
        assert hadal("run", saved / name, "--inputs", saved).returncode == 0
        assert "Hadal's schedule" in hadal("profile", saved / name).stdout


def test_the_debugger_knows_lines_and_variables(script):
    path = script("logarithm(np.full((2, 3), 7.5, np.float32))")
    done = hadal("nki", "--debug", path, input="break script.py:12\ncontinue\ncontinue\nprint loaded\nquit\n")
    assert done.returncode == 0 and "7.5 7.5 7.5" in done.stdout


@pytest.mark.parametrize(
    ("words", "body", "status", "said"),
    [
        (["--check"], "logarithm(np.zeros((2, 3), np.float32))", 1, "script.py:12"),
        ([], "logarithm(np.ones((200, 3), np.float32))", 1, "script.py:11: load: "),
        ([], "logarithm(np.ones((2, 3)))", 2, "convert it to float32"),
        ([], "nki.simulate(nl.arange)(4)", 3, "nl.arange"),
        ([], "sys.exit(7)", 7, ""),
        (["--target", "trn9"], "", 2, "no target 'trn9'"),
        (["--nki-version", "2"], "", 2, "no NKI version"),
        (["--prolife"], "", 2, "no option --prolife"),
    ],
)
def test_exit_statuses(script, words, body, status, said):
    done = hadal("nki", *words, script(body))
    assert done.returncode == status and said in done.stderr


def test_a_pytest_suite_runs_with_one_flag(script, tmp_path):
    script("def test_it(): assert (nki.__version__, nisa.get_nc_version()) == ('0.3.0', 2)", "test_it.py")
    (tmp_path / "conftest.py").write_text("import neuronxcc.nki.language")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    command = ["-m", "pytest", "-p", "hadal._pytest_plugin"]
    assert python(*command, "--hadal-nki-version=0.3", "--hadal-target=trn1", **options).returncode == 0
    assert "No module named 'neuronxcc'" in python(*command, **options).stderr


def test_awss_own_package_is_shadowed_only_on_request(tmp_path):
    (tmp_path / "nki.py").write_text("jit = 'theirs'")
    assert python("-c", "import hadal.nki, nki; print(nki.jit)", cwd=tmp_path).stdout == "theirs\n"
    code = "import hadal; hadal.nki.install(); from neuronxcc import nki as old; import nki.isa.constants; print(nki)"
    assert "hadal.nki" in python("-c", code, cwd=tmp_path).stdout


def test_the_softmax_example():
    done = hadal("nki", ROOT / "examples/nki/softmax.py")
    assert done.returncode == 0 and float(done.stdout.split()[-1]) < 1e-6


def test_the_tensor_parallel_example_is_checked_profiled_and_saved(tmp_path):
    done = hadal("nki", "--check", "--profile", "--save", tmp_path, ROOT / "examples/nki/tensor_parallel_mlp.py")
    errors = [float(line.split()[-1]) for line in done.stdout.splitlines()]
    assert done.returncode == 0 and len(errors) == 4 and max(errors) < 0.004, done.stderr
    assert "on 4 ranks" in done.stderr and "no findings" in done.stderr
    saved = tmp_path / "mlp/rank{rank}"
    again = hadal("run", saved / "program.hasm", "--ranks", 4, "--inputs", saved)
    assert again.returncode == 0, again.stderr


def test_each_step_of_the_tutorial_is_right_and_faster():
    done = hadal("nki", "--profile", ROOT / "examples/nki/matmul.py", 512)
    errors = [float(line.split()[-1]) for line in done.stdout.splitlines()]
    times = [float(time) for time in re.findall(r"estimated ([\d.]+) µs", done.stderr)]
    assert len(errors) == len(times) == 4 and max(errors[:3]) < 0.002 and errors[3] < 0.04
    assert times[0] > times[1] > times[2]


def test_the_tutorial_shows_the_examples_code():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/nki-tutorial.md").read_text(encoding="utf-8"), re.DOTALL)
    source = (ROOT / "examples/nki/matmul.py").read_text(encoding="utf-8")
    assert blocks and all(block in source for block in blocks)


def test_the_manuals_code_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/nki.md").read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "manual.py").write_text("".join(blocks))
    done = python("manual.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "double.neff").exists()


def test_the_sweep_ranks_large_tiles_first():
    rows = [line.split() for line in hadal("nki", ROOT / "examples/nki/sweep.py").stdout.splitlines()[1:]]
    times = [float(row[2]) for row in rows]
    assert len(rows) == 9 and times == sorted(times) and rows[0][1] == "512" and rows[-1][:2] == ["128", "128"]
