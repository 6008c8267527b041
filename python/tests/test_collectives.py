"""Holds every collective to NumPy, over random groups, types and sizes, and in every way of running it."""

import shutil
import subprocess
import sys
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import pytest

TYPES = {
    "f32": np.float32,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "e5m2": ml_dtypes.float8_e5m2,
    "i32": np.int32,
    "i16": np.int16,
    "u8": np.uint8,
}
FOLDS = {"add": np.add, "max": np.maximum, "min": np.minimum}
IN_SBUF = ["all_reduce", "reduce_scatter", "all_gather", "ring_permute", "ring_permute_reduce"]
SEEDS = range(6)


def reduce(op, parts):
    total = parts[0].astype(np.float32)
    for part in parts[1:]:
        total = FOLDS[op](total, part.astype(np.float32))
    return total.astype(parts[0].dtype)


def reference(kind, op, axis, position, sources, seconds):
    """What the member at a position gets, from each member's sources."""
    count = len(sources)
    if kind == "all_reduce":
        return reduce(op, sources)
    if kind == "reduce_scatter":
        return np.split(reduce(op, sources), count, axis)[position]
    if kind == "all_gather":
        return np.concatenate(sources, axis)
    if kind == "all_to_all":
        return np.concatenate([np.split(source, count, axis)[position] for source in sources], axis)
    if kind == "ring_permute":
        return sources[position - 1]
    return reduce(op, [sources[position - 1], seconds[position - 1]])


@dataclass
class Case:
    """A program that grows by one operation at a time, with each rank's inputs and expected outputs as bytes."""

    rng: np.random.Generator
    ranks: int
    head: list = field(default_factory=lambda: [".target trn2"])
    body: list = field(default_factory=lambda: [".engine pool"])
    inputs: dict = field(default_factory=dict)
    expected: dict = field(default_factory=dict)
    sets: int = 0

    def pick(self, choices):
        return list(choices)[self.rng.integers(len(choices))]

    def draw(self, dtype, shape):
        if np.issubdtype(TYPES[dtype], np.integer):
            return self.rng.integers(0, 40, (self.ranks, *shape)).astype(TYPES[dtype])
        return self.rng.normal(size=(self.ranks, *shape)).astype(TYPES[dtype])

    def groups(self):
        size = self.pick([size for size in range(2, self.ranks + 1) if self.ranks % size == 0])
        groups = self.rng.permutation(self.ranks).reshape(-1, size).tolist()
        self.head.append(f".groups {groups}")
        self.sets += 1
        return groups, self.sets - 1

    def given(self, arrays):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.ascontiguousarray(arrays).reshape(self.ranks, -1).view(np.uint8)
        self.head.append(f".input {name} u8[{self.inputs[name].shape[1]}]")
        return name

    def wanted(self, arrays, initial=None):
        name, alias = f"y{len(self.expected)}", "" if initial is None else f"alias={self.given(initial)}"
        self.expected[name] = np.ascontiguousarray(arrays).reshape(self.ranks, -1).view(np.uint8)
        self.head.append(f".output {name} u8[{self.expected[name].shape[1]}] {alias}")
        return name

    def wait(self, instruction, semaphore, count, extension=None):
        self.body += [instruction, *([extension] if extension else [])]
        self.body += [f"nop wait={semaphore}>={count}", f"nop update={semaphore}=0"]

    def trigger(self, first, extension):
        extension = f"collective_extension {extension} stream={self.rng.integers(4)}"
        self.wait(f"trigger_collective2 {first} update=s8+1", "s8", 1, extension)

    def fixed(self, kind, in_sbuf):
        (groups, number), dtype, op = self.groups(), self.pick(TYPES), self.pick(FOLDS)
        count, axis = len(groups[0]), self.rng.integers(2) if in_sbuf else 1
        most = 40 if in_sbuf else self.pick([3, 500, 70_000])
        shape = [self.rng.integers(1, 128 // count + 1) if in_sbuf else 1, self.rng.integers(count, count + most)]
        shape[axis] *= count if kind in ("reduce_scatter", "all_to_all") else 1
        sources, seconds = self.draw(dtype, shape), self.draw(dtype, shape)
        results = {
            rank: reference(kind, op, axis, position, list(sources[group]), list(seconds[group]))
            for group in groups
            for position, rank in enumerate(group)
        }
        results = np.stack([results[rank] for rank in range(self.ranks)])
        output = self.wanted(results)

        def tile(offset, arrays, unit=1):
            return f"sbuf+{offset}[{arrays.shape[2] * unit},{arrays.shape[1]}:{{PARTITION}}]"

        def operand(offset, arrays):
            if in_sbuf:
                source = f"{self.given(arrays)}[{arrays[0].nbytes // arrays.shape[1]},{arrays.shape[1]}]"
                self.wait(f"dma dst={tile(offset, arrays, arrays.itemsize)} src={source} semaphore=s16", "s16", 16)
                return tile(offset, arrays)
            step = self.pick([1, 2])
            return f"{self.given(arrays.repeat(step, 2))}[{arrays.shape[2]}:{step}]"

        operands = f"src={operand(0, sources)}"
        operands += f" src1={operand(0x1000, seconds)}" if kind == "ring_permute_reduce" else ""
        operands += f" op={op}" if "reduce" in kind else ""
        operands += " axis=partition" if axis == 0 else ""
        destination = tile(0x2000, results) if in_sbuf else f"{output}[{results[0].size}]"
        self.trigger(f"kind={kind} dtype={dtype} {operands}", f"dst={destination} group={number}")
        if in_sbuf:
            rows = f"{output}[{results[0, 0].nbytes},{results.shape[1]}]"
            self.wait(f"dma dst={rows} src={tile(0x2000, results, results.itemsize)} semaphore=s16", "s16", 16)

    def permute(self):
        dtype, size = self.pick(TYPES), self.rng.integers(1, 900)
        senders = self.rng.permutation(self.ranks)[: self.rng.integers(1, self.ranks + 1)]
        receivers = self.rng.permutation(senders)
        self.head.append(f".pairs {np.stack([senders, receivers], 1).tolist()}")
        sources, initial = self.draw(dtype, [size]), self.draw(dtype, [size])
        results = initial.copy()
        results[receivers] = sources[senders]
        first = f"kind=permute dtype={dtype} src={self.given(sources)}[{size}]"
        self.trigger(first, f"dst={self.wanted(results, initial)}[{size}]")

    def variable(self, has_offsets):
        (groups, number), dtype, block = self.groups(), self.pick(TYPES), 9
        count = len(groups[0])
        sources, initial = self.draw(dtype, [2 * block]), self.draw(dtype, [count * block])
        tables = self.rng.integers(0, block + 1, (self.ranks, 4, count)).astype(np.uint32)
        tables[:, 3] = [self.rng.permutation(count) * block for _ in range(self.ranks)]
        results, counted = initial.copy(), tables.copy()
        for group in groups:
            for (j, sender), (p, receiver) in ((a, b) for a in enumerate(group) for b in enumerate(group)):
                length, start = tables[sender, :2, p]
                target = tables[receiver, 3, j] if has_offsets else j * block
                results[receiver, target : target + length] = sources[sender, start : start + length]
                counted[receiver, 2, j] = length
        first = f"kind=all_to_all_v dtype={dtype} src={self.given(sources)}[{2 * block}]"
        extension = f"dst={self.wanted(results, initial)}[{count * block}] rows={11 if has_offsets else 3}"
        self.trigger(f"{first} src1={self.wanted(counted, tables)}[{4 * count}]", f"{extension} group={number}")

    def send_receive(self):
        shift, size = self.rng.integers(1, self.ranks), self.rng.integers(1, 5000)
        sources = self.draw("u8", [size])
        source, destination = self.given(sources), self.wanted(np.roll(sources, shift, 0))
        self.body.append("gid_load dst=r1")
        for rank in range(self.ranks):
            self.body += [
                f"branch condition=ne left=r1 imm={rank} target=not_{rank}",
                f"send_receive send peer={(rank + shift) % self.ranks} variable={source} size={size}",
                f"send_receive peer={(rank - shift) % self.ranks} variable={destination} size={size} update=s9+1",
                "nop wait=s9>=1",
                f"not_{rank}:",
            ]


def hold_to_numpy(folder, seed, ways):
    case = Case(np.random.default_rng(seed), ranks=[2, 3, 4, 6][seed % 4])
    for kind in [*IN_SBUF, "all_to_all"]:
        case.fixed(kind, in_sbuf=False)
    for kind in IN_SBUF:
        case.fixed(kind, in_sbuf=True)
    case.permute()
    case.variable(has_offsets=False)
    case.variable(has_offsets=True)
    case.send_receive()
    (folder / "case.hasm").write_text("\n".join(case.head + case.body))
    for rank in range(case.ranks):
        np.savez(folder / f"in{rank}.npz", **{name: arrays[rank] for name, arrays in case.inputs.items()})

    for number, (launcher, flags) in enumerate(ways(str(case.ranks))):
        command = [*launcher, sys.executable, "-m", "hadal", "run", "case.hasm", "--inputs", "in{rank}.npz", *flags]
        subprocess.run([*command, "--output", f"out{number}-{{rank}}.npz"], cwd=folder, check=True, timeout=120)
        for rank in range(case.ranks):
            with np.load(folder / f"out{number}-{rank}.npz") as outputs:
                for name, arrays in case.expected.items():
                    np.testing.assert_array_equal(outputs[name], arrays[rank], f"{name} of rank {rank} with {flags}")


@pytest.mark.parametrize("seed", SEEDS)
def test_every_schedule_and_thread_count_gives_numpys_bits(tmp_path, seed):
    settings = [("eager", "2"), ("lazy", "1"), (str(seed), "5")]
    hold_to_numpy(
        tmp_path, seed, lambda n: [([], ["--ranks", n, "--schedule", s, "--threads", t]) for s, t in settings]
    )


@pytest.mark.skipif(not shutil.which("mpirun"), reason="it needs MPI")
@pytest.mark.parametrize("seed", SEEDS)
def test_mpi_gives_numpys_bits(tmp_path, monkeypatch, seed):
    # Open MPI must be told that it may run as root, and start more ranks than there are processors.
    for name in ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe"]:
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
    hold_to_numpy(tmp_path, seed, lambda n: [(["mpirun", "-n", n], ["--mpi", "--schedule", str(seed)])])
