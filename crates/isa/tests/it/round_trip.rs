//! Any 64 bytes survive decoding and printing, and no text makes the parser panic.

use hadal_isa::{Form, Generation, Instruction, Symbol, Symbols};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// Names that are awkward to print: reserved words, punctuation, and one that two numbers share.
struct Awkward;

const NAMES: [&str; 12] = ["x", "r1", "a b\"c", "sbuf", "table", "x", "é", "e3", "inf", "unordered", "var", "raw"];

impl Symbols for Awkward {
    fn name(&self, _: Symbol, id: u32) -> Option<&str> {
        NAMES.get(id as usize).copied()
    }

    fn id(&self, _: Symbol, name: &str) -> Option<u32> {
        NAMES.iter().position(|known| *known == name).map(|id| id as u32)
    }

    fn sbuf(&self) -> u32 {
        2
    }
}

/// Bytes that are mostly zero or meaningful, since uniform ones hardly ever reach the readable forms.
fn instruction_bytes() -> impl Strategy<Value = [u8; 64]> {
    const MEANINGFUL: [u8; 24] =
        [1, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0x10, 0x11, 0x13, 0x15, 0x20, 0x28, 0x2c, 0x80, 0x85, 0x95, 0xfe, 0xff];
    (select(Form::all().iter().map(Form::opcode).collect::<Vec<_>>()), any::<u8>()).prop_perturb(
        |(opcode, density), mut random| {
            let mut bytes = [0; 64];
            for byte in &mut bytes {
                let [chance, kind, value, _] = random.next_u32().to_le_bytes();
                if chance <= density {
                    *byte = if kind < density / 2 { value } else { MEANINGFUL[usize::from(value) % MEANINGFUL.len()] };
                }
            }
            if density % 16 != 0 {
                bytes[0] = opcode;
            }
            bytes
        },
    )
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(64), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(10_000))]

    #[test]
    fn bytes_survive(
        generation in select(&Generation::ALL[..]),
        before in select(&[0xd4, 0xd9][..]),
        bytes in instruction_bytes(),
        named: bool,
    ) {
        let symbols: &dyn Symbols = if named { &Awkward } else { &() };
        let instruction = Instruction::decode_at(generation, &[[before; 64], bytes], 1);
        prop_assert_eq!(instruction.encode(), bytes);
        let text = instruction.display(generation, symbols).to_string();
        prop_assert_eq!(Instruction::parse(generation, &text, symbols).map(|parsed| parsed.encode()), Ok(bytes), "{}", text);
    }

    #[test]
    fn damaged_text_is_parsed_or_refused(
        bytes in instruction_bytes(),
        place: prop::sample::Index,
        removed in 0..4usize,
        inserted in select(&["", "[", "]", "(", ")", "\"", "\\", "=", ",", ":", "-", " ", "é", "0x", "9999999999", "1e999"][..]),
    ) {
        let generation = Generation::Maverick;
        let mut text = Instruction::decode(generation, &bytes).display(generation, &()).to_string();
        let place = place.index(text.len());
        text.replace_range(place..text.len().min(place + removed), inserted);
        if let Err(error) = Instruction::parse(generation, &text, &()) {
            prop_assert!(text.is_char_boundary(error.offset));
            prop_assert_eq!(error.column, text[..error.offset].chars().count() + 1);
        }
    }
}

#[test]
fn operands_given_as_bytes_still_parse_once_their_layout_is_known() {
    let parse = |text: &str| Instruction::parse(Generation::Cayman, text, &()).unwrap().encode();
    let bytes = parse("top_k values=sbuf+0x40[3] indices=sbuf+0x80[3] src=sbuf[2] n=20 update=s4+1");
    let operands = String::from_iter(bytes[12..].iter().map(|byte| format!("{byte:02x}")));
    assert_eq!(parse(&format!("top_k operands={operands} update=s4+1")), bytes);
    let names = "top_k get_sequence_bounds nonzero_with_count sb2sb_collective send_receive trigger_all_reduce \
                 trigger_collective trigger_collective2";
    for name in names.split(' ') {
        assert_eq!(parse(&format!("{name} wait=s5>=1")), parse(&format!("{name} operands=00 wait=s5>=1")));
    }
}
