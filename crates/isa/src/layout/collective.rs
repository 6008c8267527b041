//! Layouts of what passes between ranks, and between the two cores of a rank.

use crate::field::*;
use crate::*;

/// The id of a variable.
const fn variable(byte: usize) -> Field {
    at(byte).symbol(Symbol::Variable).required()
}

layouts! {
    /// The start of a collective. A [`CollectiveExtension`] follows it.
    TriggerCollective2 {
        kind: CollectiveKind = at(14).required(), "The operation";
        op: CollectiveOp = at(12), "How the kinds that reduce combine elements";
        src: CollectiveSide = at(16).required(), "The elements that this rank gives";
        src1: CollectiveSide = at(40), "The second source of a permute that reduces, or the table of all_to_all_v";
        dtype: Dtype = dtype(13), "The type of the elements";
        axis: CollectiveAxis = at(15), "The axis along which operands in SBUF are split or joined";
    }

    /// The further operands of the collective before it. It has no header and no events.
    CollectiveExtension {
        dst: CollectiveSide = at(8).required(), "The elements that this rank gets";
        group: u16 = at(2), "The set of replica groups; for a permute, the set of pairs";
        channel: u16 = at(4), "The ring of a ring permute";
        stream: u16 = at(6), "The stream, which runs its collectives one after another";
        chain: Chain = at(1), "Its place in a chain, which is started once";
        scratch: u32 = at(32).address(), "SBUF that the runtime may overwrite";
        scratch_bytes: u32 = at(36), "Its bytes in each partition";
        scratch_partitions: u8 = at(40), "Its partitions";
        priority: u8 = at(41).bits(0, 3), "The priority of the transfers, 0 to 4";
        unique_tensors: u8 = at(42), "A hint: 0 unknown, 1 no, 2 yes";
        among_permutes: u8 = at(43), "A hint that it is inside a run of permutes";
        rows: u8 = at(44).hex(), "A bit for each row of all_to_all_v's table that is supplied";
        copy_to_other_core: u8 = at(45), "0 no, 1 along the free axis, 2 along partitions";
    }

    /// The start of a collective, in the older form.
    TriggerCollective {
        kind: CollectiveKind = at(32).required(), "The operation";
        op: CollectiveOp = at(12), "How the kinds that reduce combine elements";
        dst: u32 = variable(20), "The variable written";
        src: u32 = variable(16), "The variable read";
        count: u64 = at(24).required(), "The elements; where the kind has blocks, those of one block";
        dtype: Dtype = dtype(13), "The type of the elements";
        group: u16 = at(14), "The set of replica groups";
        dst_offset: u64 = at(56), "Where the destination starts, in elements";
        src_offset: u64 = at(48), "Where the source starts, in elements";
    }

    /// The start of an all-reduce over all ranks, in the oldest form.
    TriggerAllReduce {
        op: CollectiveOp = at(12).required(), "How elements are combined";
        dst: u32 = variable(20), "The variable written";
        src: u32 = variable(16), "The variable read";
        count: u64 = at(24).required(), "The elements";
        dtype: Dtype = dtype(13), "The type of the elements";
    }

    /// One end of a copy between two ranks.
    SendReceive {
        send: bool = at(24), "Sends, and does not receive";
        peer: u64 = at(16).required(), "The rank at the other end";
        variable: u32 = variable(12), "The variable read or written";
        offset: u64 = at(48).hex(), "Where the bytes start in it";
        size: u64 = at(56).required(), "The number of bytes";
    }

    /// The swap between the SBUFs of a rank's two cores.
    Sb2sbCollective {
        dst: Pattern<3> = tensor(48), "Takes the other core's source";
        src: Pattern<3> = tensor(16), "Goes to the other core";
        mode: SwapMode = at(32).or(1), "Whether the other core takes part";
        src_type: Dtype = dtype(12), "The type read";
        dst_type: Dtype = dtype(13), "The type written, which must be the same";
        lanes: u8 = lanes(33), "The partitions used";
    }

    /// The load of the position whose data this rank holds in a ring.
    RankId {
        dst: u8 = register(18).required(), "Takes the position";
        group: u16 = at(12), "The set of replica groups";
        channel: u16 = at(14), "The ring";
        iteration: u16 = at(16), "The ring permutes done so far";
        stream: u16 = at(20), "The stream";
    }

    /// The load of the rank's number.
    GidLoad {
        dst: u8 = register(23).required(), "Takes the rank";
        to_register: bool = at(12).or(1), "Marks the form that writes a register";
    }
}
