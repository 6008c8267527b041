//! Layouts of transfers.

use crate::field::*;
use crate::*;

/// The type of a side of a transfer, which moves plain bytes unless the text says otherwise.
const fn side_type(byte: usize) -> Field {
    dtype(byte).or_type(Dtype::U8)
}

/// The step of a transfer in bytes.
const fn step(byte: usize) -> Field {
    at(byte).shown_as(Kind::Number(Number::Signed))
}

layouts! {
    /// The start of a static block.
    DmaTrigger {
        queue: Name<32> = at(12).required(), "The queue, or one of its instances";
        block: u32 = at(48).required(), "The block's id, or a number of descriptors";
        raw_count: bool = at(44), "The block field is a number of descriptors";
    }

    /// The rewinding of a queue.
    DmaRearm {
        queue: Name<32> = at(12).required(), "The queue";
    }

    /// The barrier for transfers.
    DmaBarrier {
        metadata: u32 = at(12), "Its meaning is not public";
    }

    /// The switch of a queue to one of its instances.
    DmaSwapQueueSet {
        instance: Name<32> = at(12).required(), "The instance";
        no_rearm: bool = at(59), "Leaves its ring where it is";
        reset_semaphores: bool = at(60), "Resets the queue's semaphores";
    }

    /// A generated transfer, as a NEFF has it.
    Dma {
        kind: DmaKind = at(15).unconfirmed(), "The kind; all but a copy need an extension";
        dst: DmaSide = at(40).required(), "The bytes written";
        src: DmaSide = at(16).required(), "The bytes read";
        semaphore: u8 = semaphore(13).required(), "Is raised when the data has landed";
        increment: u8 = at(14).or(16), "By how much";
        src_type: Dtype = side_type(62), "The type read";
        dst_type: Dtype = side_type(63), "The type written; another type means a cast";
        src_bound: Bound = at(38), "The check of the source";
        dst_bound: Bound = at(39), "The check of the destination";
        priority: u8 = at(12).bits(0, 3), "The priority, 0 to 4";
        tiled: bool = at(12).bit(3), "The 2-D tile flag";
        configuration_register: bool = at(12).bit(7), "Takes the configuration from a register";
    }

    /// The further operands of the generated transfer before it. It has no header and no events.
    DmaExtension {
        indexing: Indexing = at(1).bits(0, 2), "Which sides are indexed";
        src_indices: u32 = at(4).address(), "The indices of the source";
        dst_indices: u32 = at(8).address(), "The indices of the destination";
        index_partitions: u8 = at(2), "The partitions that hold indices; 0 without indices";
        index_error: bool = at(1).bit(2), "A bad index is an error, and is not skipped";
        repeated_indices: bool = at(1).bit(3), "Scatter indices may repeat";
        gather_dimension: u8 = at(1).bits(4, 2), "The indexed dimension of the source";
        scatter_dimension: u8 = at(1).bits(6, 2), "The indexed dimension of the destination";
        combine: Combine = at(3).unconfirmed(), "How the data meets the destination's";
        src_bound: u32 = at(12), "The bound of the source, low half";
        dst_bound: u32 = at(16), "The bound of the destination, low half";
        src_bound_high: u32 = at(56), "The bound of the source, high half";
        dst_bound_high: u32 = at(60), "The bound of the destination, high half";
        row_step: i32 = step(20), "Transpose: bytes between source rows";
        tile_rows: u8 = at(24), "Transpose: the rows of a tile";
        tile_columns: u8 = at(25), "Transpose: its columns";
    }

    /// A gather or scatter through a list of 64-bit addresses.
    DmaAddressList {
        scatter: bool = at(60), "Moves the data to the addresses, not from them";
        list: u32 = at(12).address().required(), "The list, in SBUF";
        list_steps: [i32; 2] = step(16).required(), "Its steps";
        list_counts: [u32; 2] = at(24).required(), "Its counts";
        variable: u16 = at(56).symbol(Symbol::Variable), "The variable with the data";
        offset: u32 = at(32).hex(), "The offset of the data";
        steps: [i32; 2] = step(36).required(), "The element width, and the step between partitions";
        counts: [u32; 2] = at(44).required(), "The counts of the data";
        run: u32 = at(52).required(), "The bytes moved for each address";
        wait_low: u16 = at(58), "An internal wait value, low half";
        wait_high: u16 = at(62), "Its high half";
    }

    /// The range check of a list of addresses.
    RangeCheck {
        src: Pattern<2> = tensor(12), "The list";
        base: Scalar<u64> = scalar(24, 42).shown_as(Kind::Scalar(Number::Hex)).required(), "The lowest legal address";
        length: Scalar<u64> = scalar(32, 43).shown_as(Kind::Scalar(Number::Unsigned)).required(), "The range's length";
        label: u32 = at(48).symbol(Symbol::Label).required(), "Where a failed check goes";
        dst: Pattern<2> = tensor(52), "The flags of the result";
        base_type: Dtype = at(40).low().or_type(Dtype::U64), "The type of the base";
        length_type: Dtype = at(40).high().or_type(Dtype::U64), "The type of the length";
        src_type: Dtype = at(41).low().or_type(Dtype::U64), "The type of the addresses";
        dst_type: Dtype = at(41).high().or_type(Dtype::U8), "The type of the flags";
        lanes: u8 = lanes(46), "The partitions used";
    }

    /// A copy, as the hardware has it.
    DmaMemcpy {
        dst: DmaSide = at(40).required(), "The bytes written";
        src: DmaSide = at(16).required(), "The bytes read";
        combine: Combine = at(15), "How the data meets the destination's";
        src_type: Dtype = side_type(62), "The type read";
        dst_type: Dtype = side_type(63), "The type written; another type means a cast";
        semaphore: u8 = semaphore(13).required(), "Is raised when the data has landed";
        increment: u8 = at(14).or(16), "By how much";
        src_bound: Bound = at(38), "The check of the source";
        dst_bound: Bound = at(39), "The check of the destination";
        configuration: u8 = at(12).hex(), "The priority and flags";
    }

    /// A gather or scatter, as the hardware has it.
    DmaIndirect {
        indexing: Indexing = at(15).bits(0, 2), "Which sides are indexed";
        dst: DeviceAddress = at(32).required(), "Where the bytes go";
        dst_run: u16 = at(46).required(), "The bytes of a run written";
        dst_count: u16 = at(44).required(), "The runs written";
        dst_step: i32 = step(40), "The bytes between them";
        dst_indices: u32 = at(52).address(), "The indices of the destination";
        src: DeviceAddress = at(16).required(), "Where the bytes are";
        src_run: u16 = at(30).required(), "The bytes of a run read";
        src_count: u16 = at(28).required(), "The runs read";
        src_step: i32 = step(24), "The bytes between them";
        src_indices: u32 = at(48).address(), "The indices of the source";
        semaphore: u8 = semaphore(12).required(), "Is raised when the data has landed";
        increment: u8 = at(13).or(16), "By how much";
        index_partitions: u8 = lanes(14), "The partitions that hold indices";
        index_error: bool = at(15).bit(2), "A bad index is an error, and is not skipped";
        repeated_indices: bool = at(15).bit(3), "Scatter indices may repeat";
        gather_dimension: u8 = at(15).bits(4, 2), "The indexed dimension of the source";
        scatter_dimension: u8 = at(15).bits(6, 2), "The indexed dimension of the destination";
        src_type: Dtype = side_type(56), "The type read";
        dst_type: Dtype = side_type(57), "The type written";
        src_bound: Bound = at(58), "The check of the source";
        dst_bound: Bound = at(59), "The check of the destination";
        combine: Combine = at(60), "How the data meets the destination's";
        configuration: u8 = at(61).hex(), "The priority and flags";
    }

    /// A transpose, as the hardware has it.
    DmaTranspose {
        dst: DeviceAddress = at(40).required(), "Where the first tile goes";
        dst_counts: [u16; 2] = at(56).or(1), "The tiles written";
        dst_steps: [i32; 2] = step(48), "The bytes between them";
        src: DeviceAddress = at(16).required(), "Where the first tile is";
        src_counts: [u16; 2] = at(32).or(1), "The tiles read";
        src_steps: [i32; 2] = step(24), "The bytes between them";
        row_step: i32 = step(36).required(), "The bytes between source rows";
        tile_rows: u8 = at(60).or(16), "The rows of a tile";
        tile_columns: u8 = at(61).required(), "Its columns";
        semaphore: u8 = semaphore(62).required(), "Is raised when the data has landed";
        src_type: Dtype = dtype(14), "The type read";
        dst_type: Dtype = dtype(15), "The type written";
        src_bound: Bound = at(12), "The check of the source";
        dst_bound: Bound = at(13), "The check of the destination";
        configuration: u8 = at(63).hex(), "The priority and flags";
    }

    /// A gather of rows that become columns, as the hardware has it.
    DmaGatherTranspose {
        dst: DeviceAddress = at(40).required(), "Where the first column goes";
        dst_counts: [u16; 2] = at(56).or(1), "The counts written; the first is the number of indices";
        dst_step: i32 = step(52), "The outer step; the inner one is the element width";
        src: DeviceAddress = at(16).required(), "Where row 0 is";
        src_counts: [u16; 2] = at(32).or(1), "The counts read; the second is the number of indices";
        src_steps: [i32; 2] = step(24), "The steps read";
        run: u16 = at(60).required(), "The bytes of a row";
        indices: u32 = at(36).address().required(), "The indices";
        index_partitions: u8 = lanes(14), "The partitions that hold indices";
        semaphore: u8 = semaphore(12).required(), "Is raised when the data has landed";
        src_type: Dtype = dtype(62).low().or_type(Dtype::BF16), "The type read";
        dst_type: Dtype = dtype(62).high().or_type(Dtype::BF16), "The type written";
        index_bound: Bound = at(15), "The check of the indices";
        dst_bound: Bound = at(51), "The check of the destination";
        gather_dimension: u8 = at(63).bits(0, 2).or(1), "The indexed dimension, always 1";
        configuration: u8 = at(13).hex(), "The priority and flags";
    }

    /// v5's copy, with semaphores for the end of reading and of writing.
    DmaMemcpy2 {
        dst: DmaSide = at(40).required(), "The bytes written";
        src: DmaSide = at(16).required(), "The bytes read";
        src_mode: u8 = at(12).low(), "The form of the source's address; 0 is immediate, 1 a register pair";
        dst_mode: u8 = at(12).high(), "The form of the destination's address";
        read_update: u8 = at(13).low(), "The update when reading ends; 0 is none";
        read_semaphore: u16 = semaphore(14), "Its semaphore";
        write_update: u8 = at(13).high(), "The update when writing ends; 0 is none";
        write_semaphore: u16 = semaphore(38), "Its semaphore";
        remote_core: u8 = register(62), "The register with the id of a remote core";
        first_engine: u8 = at(10).bits(0, 5), "The first DMA engine";
        engines_log2: u8 = at(10).bits(5, 2), "2 to this power of engines share the work";
        tdg: bool = at(11).bit(0), "Its meaning is not public";
        synchronise: bool = at(11).bit(1), "Synchronises the completion of writes";
        queue: u8 = at(11).bits(2, 3), "The queue";
    }

    /// v5's push of ready-made descriptors.
    DmaImmediate {
        count: u8 = at(12).bits(0, 2).or(1), "The number of descriptors";
        descriptors: [u8; 48] = at(16).shown_as(Kind::Bytes), "Three descriptors of 16 bytes";
        from_registers: u8 = at(12).bits(2, 3).hex(), "A bit for each one that is in four registers instead";
        registers: [u8; 3] = register(13), "The first of those registers";
        queue: u8 = at(11).bits(2, 3), "The queue";
        first_engine: u8 = at(10).bits(0, 5), "The DMA engine";
        engines_log2: u8 = at(10).bits(5, 2), "2 to this power of engines";
        tdg: bool = at(11).bit(0), "Its meaning is not public";
        synchronise: bool = at(11).bit(1), "Synchronises the completion of writes";
    }
}
