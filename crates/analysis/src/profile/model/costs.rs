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
    /// From AWS's documentation, or from a published benchmark.
    Documented,
    /// From the nearest relative: another chip, engine or instruction.
    Assumed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost(pub f64, pub Basis);

/// One chip's figure for a cost.
#[derive(Clone, Copy, Debug)]
pub enum Figure {
    /// Fitted to traces. The second number is what one would take without any: a documented figure, that of a
    /// relative, or nothing.
    Fitted(f64, f64),
    /// Read off traces.
    Measured(f64),
    Documented(f64),
    Assumed(f64),
    /// Assumed to be that of Trn2.
    Same,
}

/// A cost on Trn1 (which is also Inf2), Trn2 and Trn3.
pub type Row = [Figure; 3];

/// Later chips than Trn3 have no public figures, and get its.
fn cost(row: &Row, generation: Generation) -> Cost {
    let Cost(value, basis) = match row[(generation as usize).min(2)] {
        Figure::Fitted(value, _) | Figure::Measured(value) => Cost(value, Basis::Measured),
        Figure::Documented(value) => Cost(value, Basis::Documented),
        Figure::Assumed(value) => Cost(value, Basis::Assumed),
        Figure::Same => Cost(cost(row, Generation::Cayman).0, Basis::Assumed),
    };
    Cost(value, if generation > Generation::Mariana { Basis::Assumed } else { basis })
}

macro_rules! costs {
    ($($(#[$doc:meta])* $name:ident: $($figure:ident $(($($value:literal),+))?),+;)*) => {
        #[derive(Clone, PartialEq)]
        pub struct Costs {
            $($(#[$doc])* pub $name: Cost,)*
        }

        pub const NAMES: &[&str] = &[$(stringify!($name)),*];
        pub const TABLE: &[Row] = &[$([$(Figure::$figure $(($($value as f64),+))?),+]),*];

        impl Costs {
            /// `table` has the rows of [`TABLE`].
            pub fn new(table: &[Row], generation: Generation) -> Self {
                let mut costs = table.iter().map(|row| cost(row, generation));
                Self { $($name: costs.next().expect("a row for each cost"),)* }
            }
        }
    };
}

costs! {
    /// Clocks, in GHz.
    pe_clock: Measured(2.8), Measured(2.4), Documented(2.4);
    act_clock: Measured(1.4), Measured(1.2), Documented(1.2);
    pool_clock: Documented(1.4), Measured(1.2), Documented(1.2);
    dve_clock: Measured(1.12), Measured(0.96), Documented(1.2);

    /// When each engine starts, in ns after SP.
    pe_start: Measured(164), Measured(240), Same;
    act_start: Measured(126), Measured(170), Same;
    pool_start: Measured(140), Measured(93), Same;
    dve_start: Measured(83), Measured(62), Same;
    /// From the end of a task to the start of one that waits for it, in ns. A load of weights takes longer to wake.
    wake: Measured(30), Fitted(33, 50), Same;
    wake_load: Same, Measured(53), Same;

    /// A sequencer's own instructions, in ns: how long one lasts, and when the next can start.
    control_latency: Measured(15), Fitted(41.5, 50), Same;
    control_interval: Measured(70), Fitted(76.2, 50), Same;
    scalar_interval: Same, Fitted(77.8, 50), Same;
    memory_interval: Same, Fitted(331, 500), Same;
    /// To hand an instruction to the datapath.
    dispatch: Same, Measured(4), Same;

    /// PE, in ns: from the end of a stream or a load to the end of its instruction.
    pe_drain: Measured(153), Fitted(167, 167), Same;
    pe_load_drain: Same, Measured(79), Same;
    /// Between streams at the full rate.
    pe_gap: Same, Measured(2.5), Same;
    /// The least time for 128 columns whose elements lie over 16 bytes apart: narrow, fp32, and an fp32 transpose.
    pe_strided_load: Same, Fitted(61.5, 53), Same;
    pe_strided_fp32_load: Same, Fitted(226, 213), Same;
    pe_strided_transpose_load: Same, Fitted(112, 107), Same;
    /// The cycles between the starts of two streams, at least.
    pe_least_cycles: Documented(64), Measured(1), Same;
    /// Whether products on different tiles of the array run at the same time.
    pe_tiles: Assumed(0), Documented(1), Documented(1);
    /// The throttle's window in ns, or 0 for none, and the shares of it spent streaming that lift it and bring it back.
    throttle_window: Assumed(0), Measured(3413.3), Documented(3413.3);
    throttle_lift: Same, Measured(0.75), Same;
    throttle_return: Same, Measured(0.35), Same;

    /// DVE, in cycles beyond its elements: to the next instruction, to its own end, and for each scalar in memory.
    dve_interval: Documented(120), Fitted(51, 64), Same;
    dve_latency: Fitted(232, 220), Fitted(149, 164), Same;
    dve_pointer: Documented(60), Fitted(60.2, 60), Same;
    /// The same two for an instruction without a source.
    dve_fill_interval: Same, Fitted(9.03, 50), Same;
    dve_fill_latency: Same, Fitted(84.8, 50), Same;
    /// Cycles for an element of a tensor-tensor operation with both sources in SBUF.
    dve_two_sources: Fitted(2.03, 2), Fitted(1.01, 2), Same;
    /// Cycles for an element of a contiguous copy or tensor-scalar operation within SBUF: fp32, 16-bit and fp8.
    dve_fast: Documented(1), Fitted(0.51, 0.5), Documented(0.5);
    dve_fast_narrow: Documented(1), Documented(0.25), Documented(0.25);
    dve_fast_fp8: Documented(1), Documented(0.5), Documented(0.25);
    /// The same for a 16-bit operation that is not contiguous, has one operand in PSUM, or has two sources in SBUF.
    dve_half_fast: Documented(1), Measured(0.5), Documented(0.5);
    dve_reciprocal: Documented(8), Fitted(5.65, 8), Documented(8);
    /// Cycles for an element that is written over 16 bytes from the last: from PSUM or SBUF, 4 bytes wide or less.
    dve_scatter_psum: Documented(2), Fitted(1.73, 2), Same;
    dve_scatter_psum_narrow: Documented(2), Fitted(4.1, 2), Same;
    dve_scatter_narrow: Documented(2), Fitted(2.2, 2), Same;

    /// ACT, in cycles beyond its elements. A source and a destination in SBUF each add to those for PSUM.
    act_interval: Same, Fitted(61, 64), Same;
    act_latency: Measured(132), Fitted(154, 164), Same;
    act_sbuf_source: Same, Fitted(35.5, 50), Same;
    act_sbuf_destination: Measured(58), Fitted(37.5, 50), Same;
    act_pointer: Measured(29), Fitted(129, 60), Same;
    /// Cycles for an element of a copy or a tensor-scalar operation on 16 bits or fewer.
    act_narrow: Documented(1), Measured(1), Documented(0.5);
    act_strided: Documented(2), Fitted(2.17, 2), Same;
    act_scatter_narrow: Documented(2), Fitted(4.87, 2), Same;
    /// In ns.
    table_load: Measured(368), Fitted(1284, 368), Same;

    /// POOL, in cycles: to start; for an element of a ramp or a fill; of a reciprocal root; and of each tensor otherwise.
    pool_start_up: Documented(150), Documented(150), Documented(150);
    pool_ramp: Documented(1), Documented(1), Documented(1);
    pool_root: Documented(4), Documented(4), Documented(4);
    pool_element: Same, Assumed(1), Same;

    /// Each of the 16 DMA engines: its bytes per ns, and the ns that a run adds and takes at least.
    dma_rate: Fitted(18.1, 17), Fitted(26.8, 23), Documented(36.5);
    dma_run: Assumed(4), Fitted(7.49, 0), Same;
    dma_least_run: Same, Fitted(10.1, 10), Same;
    /// How much longer a byte takes that is both read from HBM and written to it.
    dma_within_hbm: Assumed(2), Assumed(2), Documented(2.3);
    /// Runs that fall in one line of HBM take turns, each for this many ns: to read, and to write a few bytes.
    dma_shared_read: Same, Fitted(1.68, 0), Same;
    dma_shared_write: Same, Fitted(73.5, 0), Same;
    /// The ns that an engine takes for a run of a few bytes that it writes to HBM.
    dma_partial_write: Same, Fitted(102, 10), Same;
    /// The ns that a transfer takes of the engines, however small it is.
    dma_least_transfer: Same, Fitted(214, 0), Same;
    /// What the slowest of 16 engines adds to a transfer's delay, in ns: from HBM, and from SBUF.
    dma_load_straggler: Assumed(0), Fitted(944, 0), Same;
    dma_store_straggler: Assumed(0), Fitted(385, 0), Same;
    /// What each KiB of a run, up to 4, adds to the delay of a load.
    dma_load_run: Assumed(0), Fitted(101, 0), Same;
    /// What a core's first static transpose adds to its delay.
    dma_cold_transpose: Same, Measured(2000), Same;

    /// Each kind of transfer, in ns: the issuer's interval; from its start to the first packet; and the whole delay
    /// on 16 engines, from HBM and from SBUF.
    static_interval: Measured(81), Fitted(87.9, 50), Same;
    static_first: Measured(275), Measured(820), Same;
    static_load: Fitted(1924, 1300), Fitted(2079, 1300), Same;
    static_store: Fitted(1103, 1300), Fitted(1340, 1300), Same;
    hardware_interval: Same, Fitted(605, 600), Documented(600);
    hardware_first: Same, Measured(1250), Same;
    hardware_load: Same, Fitted(2046, 1900), Same;
    hardware_store: Same, Fitted(1831, 1900), Same;
    software_interval: Same, Fitted(588, 583), Same;
    software_first: Assumed(275), Measured(630), Same;
    software_load: Measured(690), Fitted(1619, 1300), Same;
    software_store: Measured(1080), Fitted(1185, 1300), Same;
    /// POOL makes its descriptors before the instruction counts as started.
    software_lead: Measured(655), Fitted(1142, 583), Same;
    /// For each index of a gather or a scatter.
    software_index: Same, Assumed(4), Same;
    /// The semaphores keep up with one of POOL's transfers in this many ns. Behind a backlog, an update waits as long.
    software_slot: Assumed(0), Fitted(867, 0), Same;

    /// The delay of a transfer between the SBUFs of a rank's two cores, in ns.
    between_cores: Same, Documented(500), Same;
    /// Collectives, in ns: what one with a single phase saves against an all-reduce, and what each doubling of the ranks
    /// beyond the benchmark's adds to a phase.
    collective_phase: Same, Documented(3000), Same;
    collective_hop: Same, Documented(1500), Same;
    /// How much longer than on Trn2 a byte takes between chips.
    link_slowness: Documented(4), Documented(1), Assumed(0.5);
    /// Between hosts: the ns of a hop, and each rank's bytes per ns.
    host_hop: Same, Documented(15000), Same;
    host_rate: Same, Documented(6.25), Same;
}
