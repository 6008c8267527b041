//! What statements mean.

use hadal_asm::{Loaded, Stop};
use hadal_isa::{Engine, Instruction};
use hadal_neff::{DmaOp, DmaType, VariableKind};

use crate::{assembled, refused};

fn stream(loaded: &Loaded, core: usize, engine: Engine) -> Vec<String> {
    let (slots, _) = loaded.neff.cores[core].streams[engine as usize].instructions.as_chunks();
    let text = |slot| Instruction::decode(loaded.generation, slot).display(loaded.generation, &()).to_string();
    slots.iter().map(text).collect()
}

fn input(declaration: &str) -> Vec<u8> {
    assembled(&format!(".values v u8[2, 2] = 1, 2, 3, 4\n.input x {declaration}")).inputs[0]
        .clone()
        .unwrap()
        .unwrap()
        .to_vec()
}

#[test]
fn values_give_their_bytes() {
    assert_eq!(input("u8[3] = 7"), [7, 7, 7]);
    assert_eq!(input("i8[5] = -1, repeat(2, [1, 2])"), [255, 1, 2, 1, 2]);
    assert_eq!(input("u8[6] = ramp(4, 2, 3), cycle(0, 1)"), [4, 6, 8, 0, 1, 0]);
    assert_eq!(input("bf16[3] = 1, 0x7fc1, -0.0"), [0x80, 0x3f, 0xc1, 0x7f, 0, 0x80]);
    assert_eq!(input("e2m1[2] = 0.5, -6"), [0xf1]);
    assert_eq!(input("float4_e2m1fn_x4[1] = 0.5, -6, 0, 1"), [0xf1, 0x20]);
    assert_eq!(input("float8_e8m0fnu[2] = 127"), [127, 127]);
    assert_eq!(input("u8[2, 2] = identity"), [1, 0, 0, 1]);
    assert_eq!(input("u8[2, 2] = each(i, j: sum(k < 2: v[i, k] * v[k, j]))"), [7, 10, 15, 22]);
    assert_eq!(input("i8[4] =\n -7 // 2, -7 % 2, ; floors\n -2 ** 2, 1 | 1 << 2 + 1"), [252, 1, 252, 9]);
    assert_eq!(input("u16[1] = bits(bf16(1 + 2 ** -8))"), [0x80, 0x3f]);
    // SplitMix64's first output for the seed 0.
    assert_eq!(input("u64[1] = randint(0, 0, 2 ** 64)"), 0xe220_a839_7b1d_cdaf_u64.to_le_bytes());
}

#[test]
fn repeats_unroll_and_keep_their_lines() {
    let loaded = assembled(".engine pe\n.repeat i < 3\n.if i == 1\nnop\n.else\nnop cycles={10 + i}\n.end\n.end");
    assert_eq!(stream(&loaded, 0, Engine::Pe), ["nop cycles=10", "nop", "nop cycles=12"]);
    let lines = [0, 1, 2].map(|index| loaded.neff.source_line(0, 0, index).unwrap().to_string());
    assert_eq!(lines, ["test.hasm:7", "test.hasm:5", "test.hasm:7"]);
}

#[test]
fn named_labels_avoid_numbered_ones() {
    let loaded = assembled(".engine pe\nbranch target=out\ntop: branch target=top\nout:\nlabel id=4");
    let expected = ["branch target=5", "label id=6", "branch target=6", "label id=5", "label id=4"];
    assert_eq!(stream(&loaded, 0, Engine::Pe), expected);
}

#[test]
fn declarations_become_variables() {
    let loaded = assembled(
        ".input x f32[2, 3]\n.output y f32[6] alias=x\n.constant c u8[2] = 1, 2\n.scratch a u8[10]\n.scratch b u8[4]
        .pointer p = b\n.core 1\n.temporary t u8[8]\n.core 0\n.remote t",
    );
    let kinds = Vec::from_iter(loaded.neff.cores[0].variables.iter().map(|variable| variable.kind.clone()));
    let expected = [
        VariableKind::StateBuffer,
        VariableKind::Input(0),
        VariableKind::Output(0),
        VariableKind::Constant(vec![1, 2].into()),
        VariableKind::Scratch { area: 0, offset: 0 },
        VariableKind::Scratch { area: 0, offset: 64 },
        VariableKind::Pointer(5),
        VariableKind::Remote { core: 1, variable: 7 },
        VariableKind::DgeTable(vec![1, 2]),
    ];
    assert_eq!(kinds, expected);
    assert_eq!((loaded.neff.inputs[0].alias, &loaded.neff.inputs[0].shape[..]), (Some(0), &[2, 3][..]));
}

#[test]
fn blocks_become_descriptors() {
    let loaded = assembled(
        ".input x f32[8]\n.output y bf16[8]\n.semaphore done = 9\n.engine sp\n.block q\n.cast x -> y
        .block q semaphore=done\n.fma x scale=2, sb+4 f32[4, 8:PARTITION] -> y",
    );
    let [first, second] = &loaded.neff.cores[0].streams[4].blocks[..] else { panic!("two blocks") };
    assert_eq!((&first.descriptors[0].op, first.descriptors[0].to.dtype), (&DmaOp::Cast, DmaType::Bf16));
    assert_eq!((second.id, second.semaphore), (1, Some(9)));
    let [x, sbuf] = second.descriptors[0].sources() else { panic!("two sources") };
    assert_eq!((x.scale, x.sizes), (2.0, [32, 1, 1, 1]));
    assert_eq!((sbuf.variable, sbuf.offset, sbuf.steps), (0, 4, [1, 0x40000, 0, 0]));
    assert_eq!(loaded.neff.block_source_line(0, 4, 1).unwrap().line, 8);
}

#[test]
fn expectations_tell_right_from_wrong() {
    let loaded = assembled(".output y i8[2, 2]\n.expect y = 1, _, 3, 4\n.expect y atol=1 = 1, 2, 3, 4");
    let [exact, near] = &loaded.expectations[..] else { panic!("two expectations") };
    assert!(exact.check(&[1, 9, 3, 4]).is_ok() && near.check(&[0, 3, 3, 4]).is_ok());
    assert!(near.check(&[1, 4, 3, 4]).is_err());
    let message = exact.check(&[1, 2, 5, 4]).unwrap_err().to_string();
    assert_eq!(message, "1 of 4 elements of y differ from line 3: y[1, 0] is 5 (0x5), expected 3 (0x3)");

    let stop = assembled(".expect fault \"bad\" \"PE\"").stop.unwrap();
    assert!(stop.check(Some((Stop::Fault, "PE: bad opcode"))).is_ok());
    for wrong in [None, Some((Stop::Gap, "PE: bad opcode")), Some((Stop::Fault, "SP: bad opcode"))] {
        assert!(stop.check(wrong).is_err());
    }
}

#[test]
fn mistakes_name_their_line_and_column() {
    let cases = [
        ("nop", (2, 1), "belongs to no engine"),
        (".engine pe\n\tmatmull", (3, 2), "the nearest are matmul"),
        (".engine pe\nnop cycles={1 + 1000} bad=1", (3, 23), "no operand `bad`"),
        (".engine pe\nnop cycles={n}", (3, 13), "`n` is not defined"),
        (".engine pe\n  branch target=nowhere", (3, 3), "no label `nowhere`"),
        (".engine pe\na:\na:", (4, 1), "defined already"),
        (".input é u8[3] = 1,\n  256, 3", (3, 3), "256 is not a value of type u8"),
        (".input x u8[3] = 1, 2", (2, 18), "2 values are given for 3 elements"),
        (".input x u8[1]\n.output x u8[1]", (3, 9), "declared already"),
        (".repeat 2", (2, 1), "no `.end`"),
        (".repeat 1 << 40\n.end", (2, 1), "over the limit"),
        (".input x u8[1 << 36] = 0", (2, 24), "limited to 1 GiB"),
    ];
    for (statements, place, cause) in cases {
        let diagnostic = refused(statements);
        assert!(diagnostic.message.contains(cause) && (diagnostic.line, diagnostic.column) == place, "{diagnostic}");
    }
}

/// Stored files depend on these values, which release 5702244 gave.
#[test]
fn seeded_values_never_change() {
    assert_eq!(input("u8[6] = randint(7, 0, 256)"), [215, 28, 2, 203, 218, 17]);
    assert_eq!(input("bf16[3] = 1, random(-3, 2, 5)"), [128, 63, 157, 64, 153, 64]);
}

#[test]
fn a_file_whose_input_overflows_opens_but_does_not_give_those_values() {
    let overflowing =
        ["f16[1] = 65520", "f32[1] = 1e39", "e4m3[1] = 256", "e4m3fn[1] = inf", "e2m1[2] = -7", "e2m1[2] = nan"];
    for declaration in overflowing.into_iter().chain(["e5m2[4] = ramp(0, 30000)"]) {
        let loaded =
            hadal_asm::assemble(&format!(".target trn3\n.input x {declaration}\n.engine sp\nnop"), "x.hasm").unwrap();
        assert!(
            matches!(&loaded.inputs[0], Some(Err(why)) if why.to_string().contains("out of the range")),
            "{declaration}"
        );
    }
    let expected = ".target trn3\n.output y f16[1]\n.constant c f16[1] = -1e9\n.expect y = 1e9\n.engine sp\nnop";
    let variables = hadal_asm::assemble(expected, "x.hasm").unwrap().neff.cores[0].variables.clone();
    assert!(
        variables
            .iter()
            .any(|it| matches!(&it.kind, hadal_neff::VariableKind::Constant(bytes) if bytes[..] == [0, 0xfc]))
    );
    assert_eq!(input("f16[3] = 65519, -inf, f16(1e5)"), [0xff, 0x7b, 0, 0xfc, 0, 0x7c]);
    assert_eq!(input("e2m1[2] = 6.9, e2m1(-100)"), [0xf7]);
}

#[test]
fn the_caller_can_stop_each_kind_of_long_work() {
    let long = [
        ".input x u8[1 << 29] = 0",
        ".input x f32[1 << 27] = random(1)",
        ".input x f32[1] = each(i: sum(k < 1 << 29: k))",
        ".repeat 1 << 21\n.let x = 1\n.end",
    ];
    for text in long {
        let mut questions = 0..3;
        let stopped = hadal_asm::assemble_while(text, "long.hasm", || questions.next().is_some());
        assert!(matches!(stopped, Err(hadal_asm::Error::Interrupted)), "{text}");
    }
}

#[test]
fn a_line_feed_in_a_name_stays_text() {
    let text = ".target trn2\n.tile \"a\\nb\" u8[1] at=sbuf\n.engine sp\n.touch \"a\\nb\"\nnop";
    let loaded = hadal_asm::assemble(text, "a\nb.hasm").unwrap();
    let mention = loaded.neff.cores[0].names.mention(4, 0).to_string();
    let mistakes =
        [".\n", ".pointer p = \"a\\nb\""].map(|text| hadal_asm::assemble(text, "a\nb.hasm").unwrap_err().to_string());
    for shown in
        [loaded.listing(|_, _| true).to_string(), loaded.assembly().unwrap(), mention].into_iter().chain(mistakes)
    {
        assert!(!shown.contains("a\nb"), "{shown}");
    }
}
