//! Collectives that the chip does not allow, or that Hadal does not model.

use hadal_machine::ErrorKind::{Gap, IllegalInstruction, OutOfBounds};

use super::failure;
use crate::assembled;

#[test]
fn each_is_refused_with_its_reason() {
    let cases = [
        (Gap, "multiply", "all_reduce op=multiply src=a[4]", "b[4]"),
        (Gap, "permute_reduce", "permute_reduce op=add src=a[4]", "b[4]"),
        (Gap, "other core", "all_gather src=sbuf[2]", "sbuf+16[4] copy_to_other_core=1"),
        (Gap, "chain", "all_gather src=a[2]", "b[4] chain=first"),
        (Gap, "twice", "all_gather src=a[2]", "b[2,2:1]"),
        (IllegalInstruction, "scratch", "all_gather src=sbuf[2]", "sbuf+16[4] scratch_bytes=4 scratch_partitions=1"),
        (IllegalInstruction, "no operator", "all_reduce src=a[4]", "b[4]"),
        (IllegalInstruction, "group of 2", "all_gather src=a[2]", "b[6]"),
        (IllegalInstruction, "group of 2", "reduce_scatter op=add src=a[3]", "b[1]"),
        (IllegalInstruction, "group of 2", "all_to_all src=a[3]", "b[3]"),
        (IllegalInstruction, "cannot use SBUF", "all_to_all src=sbuf[4]", "sbuf+16[4]"),
        (IllegalInstruction, "between SBUF and HBM", "all_gather src=sbuf[2]", "b[4]"),
        (IllegalInstruction, "needs 2 elements", "all_reduce op=add src=sbuf[1]", "sbuf+16[1]"),
        (IllegalInstruction, "no set 4", "all_gather src=a[2]", "b[4] group=4"),
        (IllegalInstruction, "rank 1 is in no group", "all_gather src=a[2]", "b[2] group=1"),
        (IllegalInstruction, "twice", "all_gather src=a[2]", "b[4] group=2"),
        (IllegalInstruction, "cycles", "permute src=a[2]", "b[2]"),
        (IllegalInstruction, "no stream 2", "all_gather src=a[2]", "b[4] stream=2"),
        (OutOfBounds, "`b`", "all_gather src=a[5]", "b[10]"),
        (OutOfBounds, "source has 2", "all_to_all_v src=a[2] src1=counts[4]", "b[8] rows=7"),
        (OutOfBounds, "room for 1", "all_to_all_v src=a[8] src1=counts[4]", "b[2] rows=7"),
        (OutOfBounds, "same elements", "all_to_all_v src=a[8] src1=counts[8]", "b[8] rows=15"),
    ];
    for (kind, words, trigger, extension) in cases {
        let program = assembled(&format!(
            ".target trn2
             .temporary a f32[8]
             .temporary b f32[8]
             .constant counts u32[4, 2] = [2, 2], [0, 2], [2, 2], [0, 1]
             .groups []
             .groups [[0]]
             .groups [[0, 1], [1]]
             .pairs [[0, 1]]
             .streams 2
             .engine pool
                 trigger_collective2 kind={trigger} dtype=f32
                 collective_extension dst={extension}"
        ));
        let error = failure(&[&program; 2]);
        assert!(error.kind() == kind && error.message().contains(words), "{trigger}: {error}");
    }
}
