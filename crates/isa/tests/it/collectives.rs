//! The fields of real collectives, as third parties report them.

use hadal_isa::{Generation, Instruction};

fn slot(digits: &str) -> [u8; 64] {
    let mut bytes = digits.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap());
    std::array::from_fn(|_| bytes.next().unwrap_or(0))
}

fn assert_reads_as(stream: &[[u8; 64]], lines: &[&str]) {
    let generation = Generation::Cayman;
    for (index, line) in lines.iter().enumerate() {
        let decoded = Instruction::decode_at(generation, stream, index);
        assert_eq!(decoded.display(generation, &()).to_string(), *line);
        assert_eq!(Instruction::parse(generation, line, &()), Ok(decoded));
        assert_eq!(decoded.encode(), stream[index]);
    }
}

#[test]
fn an_all_gather_and_its_extension() {
    let trigger = "d9 10 00 00 05 18 13 08 02 00 00 00 00 06 03 00  00 00 00 00 04 00 00 10 01 00 00 00 01 00 00 00 \
        00 80 02 00 01 00 00 00";
    let extension = "da 00 00 00 00 00 00 00 00 00 00 00 05 00 00 10  01 00 00 00 01 00 00 00 00 00 0a 00 01 00 00 00";
    assert_reads_as(
        &[slot(trigger), slot(extension)],
        &[
            "trigger_collective2 kind=all_gather src=var(4)[163840] dtype=bf16 wait=s24>=2 update=s8+1",
            "collective_extension dst=var(5)[655360]",
        ],
    );
}

#[test]
fn an_all_reduce_in_the_older_form() {
    let mut trigger = slot("c8 10 00 00 04 0a 13 16 00 00 00 00 04 0a 00 00 03 00 00 00 04 00 00 00 20");
    trigger[32] = 1;
    assert_reads_as(
        &[trigger],
        &["trigger_collective kind=all_reduce op=add dst=4 src=3 count=32 wait=s10>0 update=s22+1"],
    );
}
