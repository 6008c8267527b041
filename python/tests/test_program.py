import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import hadal


def test_a_saved_neff_runs_from_several_threads(examples, tmp_path):
    hadal.load(examples / "matmul.hasm").save(tmp_path / "matmul.neff")
    program = hadal.load((tmp_path / "matmul.neff").read_bytes())
    assert program.inputs["x"] == (ml_dtypes.bfloat16, (2, 128, 64)) and "ldweights" in program.disassemble()

    def is_right(seed):
        w, x = (np.random.default_rng(seed).integers(-4, 5, program.inputs[it].shape).astype(float) for it in "wx")
        return np.array_equal(program.run(w=w, x=x)["y"], np.einsum("tkm,tkn->mn", w, x))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(8)))


def test_check_finds_a_missing_wait(examples):
    text = (examples / "matmul.hasm").read_text()
    assert not hadal.assemble(text).check().findings
    (finding,) = hadal.assemble(text.replace("wait=multiplied>=1", "")).check().findings[:1]
    assert finding.kind == "race" and finding.details["wait"] == "s5>=1" and "DVE #0" in str(finding)


def test_a_profile_agrees_with_the_command_line(examples):
    profile = hadal.load(examples / "softmax.hasm").profile()
    command = [sys.executable, "-m", "hadal", "profile", examples / "softmax.hasm", "--json"]
    assert profile.report == json.loads(subprocess.check_output(command))
    assert profile.estimated_ns > 0 and json.loads(profile.perfetto())["traceEvents"]
    assert profile._repr_html_().startswith("<iframe") and "&lt;canvas" in profile._repr_html_()


def test_exceptions_say_whose_fault_it_is(tmp_path):
    with pytest.raises(hadal.ProgramFault, match="deadlock"):
        hadal.assemble(".target trn2\n.engine sp\nnop wait=s1>=1").run()
    with pytest.raises(hadal.NotModelled, match="pe_reg_write"):
        hadal.assemble(".target trn2\n.engine pe\npe_reg_write").run()
    with pytest.raises(hadal.InputError, match="absent.neff"):
        hadal.load(tmp_path / "absent.neff")
    with pytest.raises(hadal.InputError, match="ELF"):
        hadal.firmware_diff(__file__, "cayman/pe", "mariana/pe")
    assert subprocess.run([sys.executable, "-m", "hadal", "info", tmp_path / "absent.neff"]).returncode == 2


def test_ctrl_c_ends_an_endless_run():
    program = hadal.assemble(".target trn2\n.engine sp\nagain:\nbranch target=again", budget=2**62)
    # The timer needs the GIL, so this also shows that a run releases it.
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        program.run()


def test_the_examples_in_the_manual_run(examples, monkeypatch):
    monkeypatch.chdir(examples.parent)
    blocks = re.findall(r"```python\n(.*?)```", (examples.parent / "docs/python.md").read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
