//! What things cost on each chip, and how each figure is known. Cycles are the engine's own.

use hadal_machine::Generation;
use serde::Serialize;

/// How a cost is known, best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// From device traces of that chip.
    #[default]
    Measured,
    /// From AWS's documentation.
    Documented,
    /// From the nearest relative: another chip, engine or instruction.
    Assumed,
}

#[derive(Clone, Copy, Debug)]
pub struct Cost(pub f64, pub Basis);

/// A row is `name: Trn1, Trn2, Trn3;`, each a figure and M, D or A for its basis.
macro_rules! costs {
    ($($(#[$doc:meta])* $name:ident: $($value:literal $basis:ident),+;)*) => {
        pub struct Costs {
            $($(#[$doc])* pub $name: Cost,)*
        }

        impl Costs {
            /// Later chips than Trn3 have no public figures, and get its.
            pub fn of(generation: Generation) -> Self {
                use Basis::{Assumed as A, Documented as D, Measured as M};
                let (column, least) = ((generation as usize).min(2), if generation > Generation::Mariana { A } else { M });
                let pick = |row: [Cost; 3]| Cost(row[column].0, row[column].1.max(least));
                Self { $($name: pick([$(Cost($value as f64, $basis)),+]),)* }
            }
        }
    };
}

costs! {
    /// Clocks, in GHz.
    pe_clock: 2.8 D, 2.4 M, 2.4 D;
    act_clock: 1.4 D, 1.2 M, 1.2 D;
    pool_clock: 1.4 D, 1.2 D, 1.2 D;
    dve_clock: 1.12 M, 0.96 M, 1.2 D;

    /// When each engine starts, in ns after SP.
    pe_start: 164 M, 240 M, 240 A;
    act_start: 126 M, 170 M, 170 A;
    pool_start: 140 M, 93 M, 93 A;
    dve_start: 83 M, 62 M, 62 A;
    /// From the end of an instruction to its semaphore's change, and from there to the start of a waiter, in ns.
    update: 8 M, 11 M, 11 A;
    wake: 22 M, 23 M, 23 A;
    wake_load: 22 A, 42 M, 42 A;

    /// A sequencer's own instructions, in ns: how long one lasts, and when the next can start.
    control_latency: 15 M, 25 M, 25 A;
    control_interval: 70 M, 70 M, 70 A;
    scalar_interval: 78 A, 78 M, 78 A;
    memory_interval: 333 A, 333 M, 333 A;
    /// To hand an instruction to the datapath.
    dispatch: 4 A, 4 M, 4 A;

    /// PE, in ns: from the end of a stream or a load to the end of its instruction.
    pe_drain: 162 A, 162 M, 162 A;
    pe_load_drain: 79 A, 79 M, 79 A;
    /// Between streams at the full rate.
    pe_gap: 2 A, 2 M, 2 A;
    /// The least time for 128 columns whose elements lie over 16 bytes apart: narrow, fp32, and an fp32 transpose.
    pe_strided_load: 62 A, 62 M, 62 A;
    pe_strided_fp32_load: 226 A, 226 M, 226 A;
    pe_strided_transpose_load: 120 A, 120 M, 120 A;
    /// The cycles between the starts of two streams, at least.
    pe_least_cycles: 64 D, 1 M, 1 A;
    /// The throttle's window in ns, or 0 for none, and the shares of it spent streaming that lift it and bring it back.
    throttle_window: 0 A, 3413.3 M, 3413.3 D;
    throttle_lift: 0 A, 0.75 M, 0.75 A;
    throttle_return: 0 A, 0.35 M, 0.35 A;

    /// DVE, in cycles beyond its elements: to the next instruction, to its own end, and for each scalar in memory.
    dve_interval: 120 D, 65 M, 65 A;
    dve_latency: 238 M, 150 M, 150 A;
    dve_pointer: 60 D, 60 M, 60 A;
    /// Cycles for an element of a tensor-tensor operation with both sources in SBUF.
    dve_two_sources: 2.02 M, 1 M, 1 A;
    /// Cycles for an element of a contiguous copy or tensor-scalar operation within SBUF: fp32, and 16-bit.
    dve_fast: 1 D, 0.5 M, 0.5 D;
    dve_fast_narrow: 1 D, 0.25 D, 0.25 D;
    /// The same for a 16-bit operation with one source in PSUM, or with two in SBUF.
    dve_half_fast: 1 D, 0.5 D, 0.5 D;
    dve_reciprocal: 8 D, 6 M, 8 D;
    /// Cycles for an element that is written over 16 bytes from the last: from PSUM or SBUF, 4 bytes wide or less.
    dve_scatter_psum: 2 D, 1.8 M, 1.8 A;
    dve_scatter_psum_narrow: 2 D, 3.9 M, 3.9 A;
    dve_scatter_narrow: 2 D, 2.2 M, 2.2 A;

    /// ACT, in cycles beyond its elements. A source and a destination in SBUF each add to those for PSUM.
    act_interval: 61 A, 61 M, 61 A;
    act_latency: 132 A, 132 M, 132 A;
    act_sbuf_source: 48 A, 48 M, 48 A;
    act_sbuf_destination: 58 A, 58 M, 58 A;
    act_pointer: 113 A, 113 M, 113 A;
    act_narrow: 1 D, 1 M, 0.5 D;
    act_strided: 2 D, 2.1 M, 2.1 A;
    act_scatter_narrow: 2 D, 5 M, 5 A;
    /// In ns.
    table_load: 1283 A, 1283 M, 1283 A;

    /// POOL, in cycles: to start; for an element of a ramp or a fill; and for each source's element otherwise.
    pool_start_up: 150 D, 150 D, 150 D;
    pool_ramp: 1 D, 1 D, 1 D;
    pool_element: 1 A, 1 A, 1 A;

    /// Each of the 16 DMA engines: its bytes per ns, and the ns that a run adds and takes at least.
    dma_rate: 17.3 M, 27.2 M, 33 D;
    dma_run: 4 A, 8 M, 8 A;
    dma_least_run: 10 A, 10 M, 10 A;
    /// A run of a few bytes that is written to HBM.
    dma_partial_write: 104 A, 104 M, 104 A;
    /// The ns between two completions on a queue, at least.
    dma_spacing: 205 A, 205 M, 205 A;
    /// Each kind of transfer, in ns: the issuer's interval; from its start to the first packet; and the rest of the
    /// fixed delay, from HBM and from SBUF.
    static_interval: 81 M, 82 M, 82 A;
    static_first: 275 M, 820 M, 820 A;
    static_load_tail: 1450 M, 1450 M, 1450 A;
    static_store_tail: 700 M, 750 M, 750 A;
    hardware_interval: 600 A, 600 M, 600 D;
    hardware_first: 1250 A, 1250 M, 1250 A;
    hardware_load_tail: 1100 A, 1100 M, 1100 A;
    hardware_store_tail: 490 A, 490 M, 490 A;
    software_interval: 580 A, 585 M, 585 A;
    software_first: 630 A, 630 M, 630 A;
    software_tail: 1000 A, 1000 M, 1000 A;
    /// POOL makes its descriptors before the instruction counts as started.
    software_lead: 1190 A, 1190 M, 1190 A;
    /// For each index of a gather or a scatter.
    software_index: 4 A, 4 A, 4 A;
    /// What a core's first static transpose adds.
    first_transpose: 2000 A, 2000 M, 2000 A;
}
