//! Layouts of the sequencer's own instructions.

use crate::field::*;
use crate::*;

/// The type of a sequencer instruction, which is u32 unless the text says otherwise.
pub(super) const fn word_type(byte: usize) -> Field {
    dtype(byte).or_type(Dtype::U32)
}

/// The registers or immediates of a load or a store.
pub(super) const DATA: Field = scalar(32, 13).counted(14).required();

layouts! {
    /// An instruction with no operands.
    Empty {}

    /// An instruction whose layout is not public.
    Opaque {
        operands: [u8; 52] = at(12).shown_as(Kind::Bytes), "Bytes 12 to 63";
    }

    /// EventSemaphore, which has a second wait and a second update.
    EventSemaphore {
        wait2: Wait = event(32, 33, 36), "The second wait";
        update2: Update = event(34, 35, 40), "The second update";
        signature: u8 = at(12), "A tag for debugging";
    }

    /// Halt and Nop.
    Nop {
        cycles: u32 = at(12), "A delay";
        notification: Notification = at(39), "The record emitted";
        hint: u16 = at(36), "Goes into the record";
        interrupt: bool = at(38), "Raises an interrupt with the record";
    }

    /// Drain.
    Drain {
        semaphores_reset: bool = at(40), "Says that the semaphores are reset";
        cycles: u32 = at(12), "A delay";
        notification: Notification = at(39), "The record emitted";
        hint: u16 = at(36), "Goes into the record";
        interrupt: bool = at(38), "Raises an interrupt with the record";
    }

    /// The flush of prefetched instructions.
    Flush {
        scope: FlushScope = at(40), "What is dropped";
        cycles: u32 = at(12), "A delay";
        notification: Notification = at(39), "The record emitted";
        hint: u16 = at(36), "Goes into the record";
        interrupt: bool = at(38), "Raises an interrupt with the record";
    }

    /// Notify.
    Notify {
        notification: Notification = at(39).or(1), "The record emitted";
        hint: u16 = at(36), "Goes into the record";
        interrupt: bool = at(38), "Raises an interrupt with the record";
        low: u32 = at(40), "The low word of a custom payload, or its register's number";
        high: u16 = at(44), "The high half-word, or its register's number";
        low_immediate: bool = at(46), "The low word is the value itself";
        high_immediate: bool = at(47), "The high half-word is the value itself";
        cycles: u32 = at(12), "A delay";
    }

    /// Write.
    Write {
        address: DeviceAddress = at(16).required(), "Where the first value goes";
        data: u64 = at(32), "The first value";
        size: u8 = at(12).or(4), "Its size in bytes; 0 if unused";
        address2: DeviceAddress = at(24), "Where the second value goes";
        data2: u64 = at(40), "The second value";
        size2: u8 = at(13), "Its size in bytes; 0 if unused";
    }

    /// Move.
    Move {
        dst: [u8; 8] = register(24).counted(12).required(), "The registers written";
        src: [u8; 8] = register(16).implies(at(14), false), "The registers read";
        imm: [u32; 8] = at(32).of_type(13).implies(at(14), true), "The immediates";
        dtype: Dtype = word_type(13), "Their type; bits are copied";
        count: u8 = at(12), "The number of registers written";
        immediate: bool = at(14), "The source is the immediates";
    }

    /// The sequencer's ALU operation. A register operand is a low register and, for 64 bits, a high one.
    Alu {
        op: AluOp = at(12).required(), "The operation";
        dst: [u8; 2] = register(20).required(), "The result";
        src0: [u8; 2] = register(16).required(), "The first operand";
        src1: [u8; 2] = register(18).implies(at(14), false), "The second operand";
        imm: u64 = at(24).of_type(13).implies(at(14), true), "The second operand, as an immediate";
        dtype: Dtype = word_type(13).confirmed(&[Dtype::I32.0, Dtype::U32.0]), "The width, signedness and arithmetic";
        result_type: Dtype = at(15), "The type of the result; none means dtype";
        immediate: bool = at(14), "The second operand is the immediate";
    }

    /// CompareBranch.
    CompareBranch {
        condition: Condition = at(12).bits(0, 3), "The comparison";
        left: u8 = register(32), "Its left operand";
        right: u8 = register(33).implies(at(12).bit(3), true), "Its right operand";
        imm: u32 = at(16).of_type(13), "Its right operand, as an immediate";
        dtype: Dtype = word_type(13), "The type compared";
        target: u64 = at(48).symbol(Symbol::Label), "A label's id; in other modes than relative, an address or offset";
        target_mode: TargetMode = at(14).or(3), "Where the target comes from";
        target_registers: [u8; 2] = register(34), "The registers with the target, low and high";
        by_register: bool = at(12).bit(3), "The right operand is the register";
    }

    /// The sequencer's load and store.
    TensorAccess {
        data: Data = DATA, "A register for each element, or the elements to store";
        address: DeviceAddress = at(16).required(), "The first element";
        dtype: Dtype = word_type(12), "The type of the elements";
        counts: [u8; 2] = at(14).or(1), "The inner and outer counts";
        steps: [i32; 2] = at(24).or(1), "The inner and outer steps, in elements";
    }

    /// The clearing of many events or semaphores.
    RangeClear {
        mode: ClearMode = at(12).or(1), "What is cleared";
        first: u8 = at(13), "The first of the range";
        last: u8 = at(14), "The last of the range";
        mask: [u32; 8] = at(32).hex(), "A bit for each one to clear";
    }

    /// SetOrderingMode.
    SetOrderingMode {
        mode: OrderingMode = at(12), "Whether instructions may overlap";
    }

    /// MoveShape.
    MoveShape {
        kind: ShapeMove = at(12), "The direction";
        shapes: [u8; 4] = at(16).counted(13), "The shape registers";
        data: [u32; 8] = at(32).hex(), "Four steps and then four counts, or registers' numbers";
        class: u8 = at(14), "The class of shape register";
        count: u8 = at(13), "The number of shapes";
    }

    /// PollSem.
    PollSem {
        dst: u8 = register(13).required(), "Takes the fold";
        address: DeviceAddress = at(16).required(), "The first word";
        count: u8 = at(12).or(1), "The number of words, up to 16";
        write_back: DeviceAddress = at(24).required(), "Takes as many copies of a fold that is not zero";
        op: AluOp = at(14).or(AluOp::MIN.0 as u64), "The fold";
    }

    /// TestEventSem.
    TestEventSem {
        mode: TestMode = at(12), "What is done";
        indices: [u8; 16] = at(16).counted(15), "The semaphores or events";
        registers: [u8; 16] = register(32), "A register for each";
        update_mode: UpdateMode = at(13), "The update";
        threshold: u32 = at(48), "The threshold of a conditional update";
        repeat: u8 = at(14), "A repeat count";
        signature: u8 = at(52), "A tag for debugging";
        count: u8 = at(15), "The number of indices";
    }

    /// BranchPrefetchHint.
    BranchPrefetchHint {
        not_taken: bool = at(12), "The outcome expected";
        branch: u64 = at(16).hex(), "The branch's address";
        branch_mode: TargetMode = at(13), "Where that comes from";
        branch_registers: [u8; 2] = register(14), "Its registers";
        target: u64 = at(32).hex(), "The target's address";
        target_mode: TargetMode = at(29), "Where that comes from";
        target_registers: [u8; 2] = register(30), "Its registers";
        hint_source: u8 = at(40), "Where the hint comes from";
        hint_register: u8 = register(41), "Its register";
    }

    /// CompactControlInst (v5).
    CompactControl {
        operations: [u32; 15] = at(4).hex(), "Small operations, each with its code in the low byte";
        header: [u8; 3] = at(1).hex(), "A reserved byte, the debug command and the debug hint";
    }
}
