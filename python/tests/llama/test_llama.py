"""examples/llama, on tiny random models."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

for requirement in ("huggingface_hub", "safetensors", "tokenizers", "tqdm"):
    pytest.importorskip(requirement)
sys.path.insert(0, str(Path(__file__).parents[3] / "examples/llama"))

import generate  # noqa: E402
import options  # noqa: E402
import perplexity  # noqa: E402
from checkpoint import Checkpoint  # noqa: E402
from model import Llama, pieces  # noqa: E402
from safetensors.numpy import save_file  # noqa: E402
from tiny import Tiny  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::hadal.nki.KernelWarning")

TOKENS = np.random.default_rng(1).integers(300, size=700).tolist()
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}


@pytest.fixture(autouse=True)
def target(monkeypatch):
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "trn3")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return Tiny(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def command(monkeypatch, capsys):
    def run(module, model, *words):
        monkeypatch.setattr(sys, "argv", ["command", "--model", *map(str, (model, *words))])
        try:
            with options.plain_errors():
                status = module.main() or 0
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def decoded(tiny, length, steps, *settings):
    """The logits of the last steps, after a prompt phase for the tokens before them."""
    model = Llama(Checkpoint(str(tiny.folder)), length, *settings)
    for part, position in pieces(TOKENS[: length - steps]):
        model.read(part, position)
    return np.concatenate([model.logits([TOKENS[at]], at) for at in range(length - steps, length)])


def error(got, expected):
    assert got.shape == expected.shape
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("format", options.FORMATS)
@pytest.mark.parametrize(("ranks", "cores"), [(1, 1), (1, 2), (3, 1), (3, 2)])
def test_steps_give_the_logits_of_numpy(tiny, format, ranks, cores):
    got = decoded(tiny, 12, 4, format, ranks, cores)
    errors = {other: error(got, tiny.logits(TOKENS[:12], other)[8:]) for other in options.FORMATS}
    assert errors.pop(format) < 0.01 < min(errors.values())


@pytest.mark.parametrize("length", [2, 3, 130, 131, 645])
def test_a_prompt_may_have_any_length(tiny, length):
    assert error(decoded(tiny, length, 2), tiny.logits(TOKENS[:length])[-2:]) < 0.01


@pytest.mark.parametrize(("chip", "cores"), [("trn1", 1), ("trn2", 2)])
def test_older_chips(tiny, monkeypatch, chip, cores):
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", chip)
    assert error(decoded(tiny, 130, 2, "bf16", 1, cores), tiny.logits(TOKENS[:130])[-2:]) < 0.01


@pytest.mark.parametrize(
    ("changes", "ranks"),
    [
        ({"head_dim": 128, "num_attention_heads": 2, "num_key_value_heads": 1, "tie_word_embeddings": False}, 1),
        ({"head_dim": 80, "num_attention_heads": 3, "hidden_size": 700, "vocab_size": 7000}, 1),
        ({"head_dim": 6, "num_attention_heads": 8, "num_key_value_heads": 4, "hidden_size": 24}, 4),
    ],
)
def test_sizes_come_from_the_configuration(tmp_path, changes, ranks):
    tiny = Tiny(tmp_path, **changes)
    assert error(decoded(tiny, 9, 2, "bf16", ranks, 2), tiny.logits(TOKENS[:9])[-2:]) < 0.01


@pytest.mark.parametrize("scaling", [None, {"type": "linear", "factor": 4.0}, {"rope_type": "llama3", **LLAMA3}])
def test_it_agrees_with_transformers_on_each_kind_of_rope(tmp_path, scaling):
    pytest.importorskip("transformers")
    import reference

    tiny = Tiny(tmp_path, rope_scaling=scaling, hidden_size=288)
    assert error(decoded(tiny, 100, 2), reference.load(str(tmp_path), "bf16")(TOKENS[:100])[-2:]) < 0.02


def test_weights_may_be_in_several_files_and_in_fp32(tmp_path):
    tiny = Tiny(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    files = {name: f"{index}.safetensors" for index, name in enumerate(tiny.tensors)}
    for name, file in files.items():
        save_file({name: tiny.tensors[name].astype(np.float32)}, tmp_path / file)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    assert error(decoded(tiny, 2, 2), tiny.logits(TOKENS[:2])) < 0.01


@pytest.mark.parametrize(("prompt", "ranks"), [("a", 1), ("Ünïcode, too", 1), ("On three ranks", 3)])
def test_generate_is_greedy(tiny, command, prompt, ranks):
    status, out, _ = command(generate, tiny.folder, "--prompt", prompt, "--tokens", 5, "--ranks", ranks, "--json")
    result = json.loads(out)
    assert status == 0 and result.keys() == {"tokens", "text", "seconds_per_token", "predicted_ns_per_token"}
    logits = tiny.logits(tiny.tokenizer.encode(prompt).ids + result["tokens"][:-1])[-5:]
    assert (logits[range(5), result["tokens"]] > logits.max(1) - 0.03).all()
    assert result["text"] == tiny.tokenizer.decode(result["tokens"]) and result["predicted_ns_per_token"] > 0


@pytest.mark.parametrize(("format", "ranks", "cores"), [("bf16", 1, 1), ("mxfp4", 3, 2)])
def test_generate_checks_and_profiles(tiny, command, tmp_path, format, ranks, cores):
    page, settings = tmp_path / "step.html", ("--weights", format, "--ranks", ranks, "--cores", cores)
    status, out, err = command(generate, tiny.folder, "--prompt", "Hi\x1b!", *settings, "--check", "--profile", page)
    assert status == 0 and out.startswith("Hi\ufffd!") and "Predicted on trn3" in out.splitlines()[-1]
    assert "The prompt phase: no findings" in err and "A step: no findings" in err
    assert "linear.py" in page.read_text()


def test_perplexity_is_that_of_numpy_on_both_sides(tmp_path, command):
    pytest.importorskip("transformers")
    tiny, text = (
        Tiny(tmp_path, hidden_size=96, num_attention_heads=3, intermediate_size=64),
        "A line of text,\nand one more. " * 6,
    )
    (tmp_path / "text.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    status, out, _ = command(perplexity, tmp_path, tmp_path / "text.txt", "--window", 140)
    tokens, rows = tiny.tokenizer.encode(text).ids, [line.split(" | ") for line in out.splitlines()[2:]]
    assert status == 0
    for format, (_, ours, theirs, _) in zip(options.FORMATS, rows, strict=True):
        chances = []
        for window in (tokens[:140], tokens[140:]):
            odds = np.exp(tiny.logits(window[:-1], format))
            chances += list(odds[range(len(odds)), window[1:]] / odds.sum(1))
        assert [float(ours), float(theirs)] == pytest.approx([np.exp(-np.log(chances).mean())] * 2, rel=0.01)


@pytest.mark.parametrize(
    ("changes", "words", "message"),
    [
        ({}, ["--ranks", 2], "2 ranks cannot share 3 KV heads evenly; choose from 1, 3"),
        ({"num_attention_heads": 3}, ["--ranks", 3, "--cores", 2], "too few for 6 cores"),
        ({}, ["--prompt", ""], "the prompt has no tokens"),
        ({}, ["--prompt", "\udcff"], "not in UTF-8"),
        ({}, ["--tokens", 0], "at least 1"),
        ({}, ["--tokens", 2000], "the model has 1024"),
        ({"sliding_window": 16}, [], "the model has 16"),
        ({}, ["--target", "trn2", "--weights", "mxfp8"], "only trn3"),
        ({}, ["--model", "/no/such/folder"], "is no folder"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 2}}, [], "rope_type = 'yarn'"),
        ({"model_type": "qwen2"}, [], "model_type = 'qwen2'"),
        ({"attention_bias": True}, [], "attention_bias = True"),
        ({"head_dim": 256}, [], "head_dim = 256"),
        ({"num_key_value_heads": 2}, [], "9 heads, which cannot share its 2 KV heads"),
        ({"hidden_size": None}, [], "lacks 'hidden_size'"),
        ({"hidden_size": 64}, [], "the configuration gives"),
        ({"tie_word_embeddings": False}, [], "lacks the tensor lm_head.weight"),
    ],
)
def test_what_cannot_run_is_refused_by_name(tmp_path, command, changes, words, message):
    (tmp_path / "config.json").write_text(json.dumps(Tiny(tmp_path).config | changes))
    status, out, err = command(generate, tmp_path, *words)
    assert (status, out) == (2, "") and message in err
