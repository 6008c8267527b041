"""Programs on several ranks."""

import numpy as np
import pytest

import hadal

pytestmark = pytest.mark.filterwarnings("ignore::hadal.Unconfirmed")

XS = np.arange(3 * 1024, dtype=np.float32).reshape(3, 1024)


def test_inputs_are_shared_or_per_rank(examples):
    world = hadal.load(examples / "all_reduce.hasm").on_ranks(3)
    for inputs, total in [({"x": hadal.PerRank(XS)}, XS.sum(axis=0)), ({"x": XS[1]}, 3 * XS[1]), ({}, 3 * XS[0])]:
        assert [(outputs["y"] == total).all() for outputs in world.run(inputs)] == [True] * 3
    assert not world.check().findings
    assert world.profile().estimated_ns > 5000


def test_a_shared_input_is_lent_once():
    own = [XS[0], XS[1]]
    with hadal._arrays.lend([{"w": XS, "x": x} for x in own]) as (arrays, positions):
        assert (len(arrays), positions) == (3, [{"w": 0, "x": 1}, {"w": 0, "x": 2}])


def test_ranks_can_have_different_programs_which_must_agree(examples):
    text = (examples / "all_reduce.hasm").read_text()
    first, renamed = hadal.assemble(text), hadal.assemble(text.replace(" x ", " other ").replace("=x[", "=other["))
    assert (hadal.World([first, renamed]).run(x=XS[0], other=XS[1])[1]["y"] == XS[0] + XS[1]).all()

    world = hadal.World([first, hadal.assemble(text.replace("op=add", "op=max"), "max.hasm")])
    with pytest.raises(hadal.ProgramFault, match=r"(?s)differ in the operator.*max\.hasm:\d+"):
        world.run()
    assert [finding.kind for finding in world.check().findings] == ["collective-mismatch"]


def test_bad_arguments(examples):
    program = hadal.load(examples / "all_reduce.hasm")
    for message, call in [
        ("1 to 1024 ranks", lambda: program.on_ranks(0)),
        ("1 to 1024 ranks", lambda: program.on_ranks(10**12)),
        ("made of programs", lambda: hadal.World([program, "other.neff"])),
        ("values for 3 ranks", lambda: program.on_ranks(2).run(x=hadal.PerRank(XS))),
        ("rank 0: the program has no input `z`", lambda: program.on_ranks(2).run(x=XS[0], z=XS[0])),
        ("rank 1: ", lambda: program.on_ranks(2).run(x=hadal.PerRank([XS[0], XS]))),
    ]:
        with pytest.raises(hadal.InputError, match=message):
            call()
