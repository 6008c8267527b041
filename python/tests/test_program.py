import ctypes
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
    program = hadal.assemble(".target trn2\n.engine sp\nagain:\nbranch target=again", budget=2**62, unchecked=True)
    # The timer needs the GIL, so this also shows that a run releases it.
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        program.run()


def test_ctrl_c_ends_an_assembly(tmp_path):
    values = "\n".join(f".values v{it} f32[4096, 1024] = each(i, j: exp(-j / (i + 1)))" for it in range(8))
    (tmp_path / "many.hasm").write_text(f".target trn2\n{values}\nnonsense")
    # Had it gone on to the last line, that would be the error.
    with pytest.raises(KeyboardInterrupt) as caught:
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        hadal.load(tmp_path / "many.hasm")
    assert caught.value.__context__ is None


def test_a_run_is_checked_unless_it_is_told_not_to_be(examples):
    text = (examples / "two_cores.hasm").read_text().replace("wait=summed>=1", "")
    with pytest.raises(hadal.ProgramFault, match="race: "):
        hadal.assemble(text).run()
    assert hadal.assemble(text, unchecked=True).run()["y"].shape == (128,)


def test_unwritten_memory_is_zeros_only_on_request(monkeypatch):
    text = ".target trn2\n.output y u32[1]\n.engine sp\ndma dst=y[4] src=sbuf[4] semaphore=s16\nnop wait=s16>=16"
    program = hadal.assemble(text)
    monkeypatch.setenv("HADAL_UNWRITTEN", "zeros")
    assert program.run()["y"][0] == 0
    monkeypatch.delenv("HADAL_UNWRITTEN")
    with pytest.raises(hadal.ProgramFault, match="uninitialised"):
        program.run()
    assert hadal.assemble(text, unchecked=True).run()["y"][0] != 0


def test_a_run_warns_of_what_is_unconfirmed(examples):
    with pytest.warns(hadal.Unconfirmed, match="no real program") as caught:
        hadal.load(examples / "sparse_matmul.hasm").run()
    assert caught[0].filename == __file__


def test_a_dump_has_the_memory_after_its_instruction():
    program = hadal.assemble(".target trn2\n.engine dve\nmemset dst=sbuf[4] value=1.5\nmemset dst=sbuf[4] value=2.0")
    early, late = program.dump(["sbuf.p5:f32[2,3]@dve:0", "sbuf:f32[2,3]"])
    assert (early.tolist(), late.tolist()) == ([[1.5] * 3] * 2, [[2] * 3] * 2)
    assert program.dump("sbuf+2:bf16[1]").astype(float).tolist() == [2]
    with pytest.raises(hadal.InputError, match="2 instructions"):
        program.dump("sbuf:f32[1]@dve:2")


def test_a_program_is_not_saved_over_its_source(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kernel.hasm").write_text(text := (examples / "two_cores.hasm").read_text())
    program = hadal.load("kernel.hasm")
    monkeypatch.chdir(examples)
    with pytest.raises(hadal.InputError, match="is read as well"):
        program.save(tmp_path / "kernel.hasm")
    assert (tmp_path / "kernel.hasm").read_text() == text
    program.save(tmp_path / "other.hasm")
    assert "core_barrier" in (tmp_path / "other.hasm").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="libnrt is made only for Linux")
def test_the_package_carries_libnrt():
    folder = subprocess.check_output([sys.executable, "-m", "hadal", "libnrt"], text=True).strip()
    assert ctypes.CDLL(f"{folder}/libnrt.so.1").nrt_init
    assert "libnrt.so.1" in subprocess.check_output([sys.executable, "-m", "hadal", "--help"], text=True)


def test_the_examples_in_the_manual_run(examples, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(examples.parent)
    blocks = re.findall(r"```python\n(.*?)```", (examples.parent / "docs/python.md").read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
