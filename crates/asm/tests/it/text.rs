//! Files as people save them, and seeded properties of the assembler.

use std::fs;

use hadal_asm::{Error, Loaded, assemble, open};
use hadal_isa::{Form, Generation};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const CLEAN: &str = "\
.target trn2 ; the chip
.let n = 4
.input x bf16[2, n] = ramp(0.5, 1, 4),
    cycle(0x3f80)
.output y f32[2, n]
.expect y rtol=1e-3 = each(i, j: sum(k < 2: x[k, j]))
.semaphore done = 9
.engine pool
.block q semaphore=done
    .fma x scale=2, x -> y
top:
.repeat i < 2
    memset dst=sbuf+{64 * i}[{n}] value=1.5 dtype=f32 wait=done>=16
.end
    branch condition=lt left=r1 imm=3 target=top
";

/// All that a file means: its streams, its inputs and its lines.
fn meaning(loaded: &Loaded) -> impl PartialEq + std::fmt::Debug + use<> {
    let stream = &loaded.neff.cores[0].streams[2];
    let lines = [0, 1, 2, 3].map(|index| loaded.neff.source_line(0, 2, index).unwrap().line);
    (stream.instructions.clone(), stream.blocks.clone(), loaded.inputs.clone(), lines)
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_program() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mon noyau é.HASM");
    let marked = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let variants = [
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace(' ', "\t").into(),
        CLEAN.replace(' ', "\u{a0}").into(),
        CLEAN.replace('\n', "  \n").trim_end().into(),
        CLEAN.replace(';', "#").into(),
        CLEAN.to_uppercase().into(),
        [b".target trn2 ; caf\xe9", &CLEAN.as_bytes()[CLEAN.find('\n').unwrap()..]].concat(),
    ];
    let clean = meaning(&assemble(CLEAN, "clean.hasm").unwrap());
    for (index, bytes) in variants.into_iter().enumerate() {
        fs::write(&path, bytes).unwrap();
        assert_eq!(meaning(&open(&path).unwrap_or_else(|error| panic!("variant {index}: {error}"))), clean);
    }
    for (bytes, cause) in [(utf16(CLEAN, u16::to_le_bytes), "byte-order mark"), (Vec::new(), "is empty")] {
        fs::write(&path, bytes).unwrap();
        let message = open(&path).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

const PIECES: [&str; 26] = [
    "",
    "\n",
    "\r",
    " ",
    "{",
    "}",
    "(",
    ")",
    "[",
    "]",
    "\"",
    "\\",
    ",",
    ":",
    "=",
    "-",
    "é",
    "0",
    "1e999",
    "**99",
    "<<127",
    ".end\n",
    ".core 1\n",
    "_",
    "99999999999999999999",
    "x",
];

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// An instruction with a few bytes set, so that most have a layout and some have stray bits.
fn instruction() -> impl Strategy<Value = [u8; 64]> {
    let opcode = prop_oneof![9 => select(Vec::from_iter(Form::all().iter().map(Form::opcode))), 1 => any::<u8>()];
    let byte = prop_oneof![any::<u8>(), select(b"\x01\x02\x10\x20;#{\"\\\n".to_vec())];
    (opcode, vec((1..64usize, byte), 0..24)).prop_map(|(opcode, changes)| {
        let mut bytes = [0; 64];
        bytes[..2].copy_from_slice(&[opcode, 16]);
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        bytes
    })
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn damaged_text_assembles_or_is_refused_at_one_of_its_lines(
        damage in vec((any::<Index>(), 0..3usize, select(PIECES.to_vec())), 1..4),
    ) {
        let mut text = CLEAN.to_owned();
        for (at, length, piece) in damage {
            let start = text.floor_char_boundary(at.index(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + length), piece);
        }
        match assemble(&text, "damaged.hasm") {
            Ok(loaded) => prop_assert!(loaded.listing(|_, _| true).to_string().contains(" instruction")),
            Err(Error::Syntax(diagnostic)) => {
                prop_assert!(text.contains(&diagnostic.text) && diagnostic.to_string().contains('^'));
                prop_assert!(diagnostic.column <= diagnostic.text.chars().count() + 1);
            }
            Err(other) => prop_assert!(false, "{other}"),
        }
    }
}

proptest! {
    #![proptest_config(seeded(15))]

    #[test]
    fn any_instructions_survive_an_editable_folder(
        generation in select(Generation::ALL.to_vec()),
        slots in vec(instruction(), 200),
    ) {
        let text = format!(".target {generation}\n.input r1 u8[1]\n.output \"a b\" u8[1]\n.scratch psum u8[1]\n.engine sp\nnop");
        let (folder, mut loaded) = (tempfile::tempdir()?, assemble(&text, "any.hasm")?);
        let mut archive = loaded.neff.archive()?;
        archive.insert("sg00/SP.bin", slots.concat())?;
        loaded.neff = hadal_neff::Neff::new(archive)?;
        loaded.write_folder(folder.path())?;
        prop_assert_eq!(&open(folder.path())?.neff.cores[0].streams[4].instructions[..], slots.as_flattened());
    }
}
