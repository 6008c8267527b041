//! What a task does, reduced to the facts that decide its time.

use hadal_isa::{AluOp, Fp32Mode, Function, Op, PerformanceMode, Timing};
use hadal_machine::observe::{Access, CollectiveKind, Meeting, Memory, Region, Space, Use};
use hadal_machine::{Engine, Generation, Program};
use hadal_numerics::Format;

/// The widest step, in bytes, at which a memory keeps its full rate.
pub const NEAR: u64 = 16;
/// The bytes of HBM that serve one request at a time.
const LINE: u64 = 256;
const CHIPS_PER_HOST: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// The sequencer's own work, of this class.
    Control(Timing),
    /// The sequencer starts a transfer.
    Issue(Issue),
    /// DVE, ACT or POOL goes through the elements of each partition.
    Compute(Compute),
    /// PE fills its array.
    Weights(Weights),
    /// PE streams an operand through its array.
    Product(Product),
    Transfer(Transfer),
    Collective(Collective),
}

/// Who makes a transfer's descriptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Descriptors {
    /// The compiler.
    Static,
    /// The generator that SP and ACT use.
    Hardware,
    /// POOL.
    Software,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Issue {
    pub descriptors: Descriptors,
    /// The bounds that it checks.
    pub bounds: u8,
    /// The indices of a gather or a scatter.
    pub indices: u32,
}

/// A tensor of a [`Compute`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub space: Space,
    pub element_bytes: u8,
    /// Its elements lie over [`NEAR`] bytes apart.
    pub is_scattered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Compute {
    pub engine: Engine,
    pub class: Timing,
    /// In each partition.
    pub elements: u32,
    pub partitions: u8,
    /// The first source.
    pub source: Option<Operand>,
    pub destination: Option<Operand>,
    /// The sources that are tensors, and the scalars in memory.
    pub tensors: u8,
    pub pointers: u8,
    pub reads_psum: bool,
    /// Of the widest tensor, where an integer counts as 4 bytes. This decides on the fast modes.
    pub element_bytes: u8,
    pub is_contiguous: bool,
    /// It is no reduction but a sum or a maximum of bf16.
    pub has_fast_mode: bool,
    /// It takes a reciprocal square root in the ALU.
    pub takes_root: bool,
}

/// A part of PE's array, as sets of groups of 32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ArrayTile {
    pub row_groups: u8,
    pub column_groups: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Weights {
    pub rows: u8,
    pub columns: u8,
    pub tile: ArrayTile,
    pub is_fp32: bool,
    pub transposes: bool,
    /// Its elements lie over [`NEAR`] bytes apart.
    pub is_scattered: bool,
    /// It loads microscaled weights, tags or a table.
    pub is_special: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// K, M and N.
    pub rows: u8,
    pub columns: u8,
    pub moving: u32,
    pub tile: ArrayTile,
    pub is_fp32: bool,
    /// It is the pass of an fp32 product over the low part of the weights, which a narrower type would not need.
    pub is_second_pass: bool,
    pub transposes: bool,
    /// The products that a cell adds in one cycle.
    pub depth: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    Load,
    Store,
    WithinHbm,
    WithinSbuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transfer {
    pub descriptors: Descriptors,
    pub route: Route,
    /// On the wider side, for a cast.
    pub bytes: u64,
    /// Read from HBM and written to it.
    pub hbm_bytes: u64,
    /// The contiguous pieces on the more fragmented side.
    pub runs: u64,
    /// Of SBUF; 0 within HBM.
    pub partitions: u8,
    pub first_partition: u8,
    /// How many runs fall in one line of HBM, on the side that is written if there are two.
    pub runs_per_line: u16,
    pub transposes: bool,
    /// It is its core's first static transpose.
    pub is_first_transpose: bool,
    /// It goes from one core's SBUF to the other's.
    pub crosses_cores: bool,
}

/// One core's part in a collective, a send or a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Collective {
    pub kind: CollectiveKind,
    /// Its ranks, and the chips and the hosts that they are on.
    pub members: u16,
    pub chips: u16,
    pub hosts: u16,
    /// Of the whole tensor: the larger of a rank's source and its destination.
    pub bytes: u64,
    pub in_sbuf: bool,
    /// The other core has done it for this one too.
    pub follows: bool,
}

pub fn timing(op: &Op) -> Timing {
    op.form().map_or(Timing::Unmodelled, |form| form.timing())
}

fn space(access: &Access) -> Option<Space> {
    if let Memory::OnChip { space, .. } = access.region.memory { Some(space) } else { None }
}

fn elements(access: &Access) -> u64 {
    access.region.bytes() / access.format.bytes() as u64
}

fn step(access: &Access) -> u64 {
    access.region.axes.iter().find(|axis| axis.count > 1).map_or(access.region.run, |axis| axis.step.unsigned_abs())
}

fn total_bytes(region: &Region) -> u64 {
    region.bytes() * u64::from(region.partitions.count_ones())
}

impl Work {
    /// It takes no time.
    pub const NOTHING: Self = Self::Control(Timing::Free);

    pub(super) fn of(engine: Engine, op: &Op, accesses: &[Access]) -> Self {
        match timing(op) {
            Timing::Trigger => Self::Issue(Issue { descriptors: Descriptors::Static, bounds: 0, indices: 0 }),
            Timing::Descriptors => Self::Issue(Issue::of(engine, op, accesses)),
            Timing::ArrayLoad => Self::Weights(Weights::of(op, accesses)),
            Timing::Product => Self::Product(Product::of(op, accesses)),
            Timing::Pipeline if engine == Engine::Pe => Self::Product(Product::of(op, accesses)),
            Timing::Pipeline if engine == Engine::Sp => Self::Control(Timing::Control),
            class @ (Timing::Free
            | Timing::Unmodelled
            | Timing::Signal
            | Timing::Register
            | Timing::Control
            | Timing::ScalarLoad
            | Timing::ScalarStore) => Self::Control(class),
            class => Self::Compute(Compute::of(engine, class, op, accesses)),
        }
    }
}

impl Issue {
    fn of(engine: Engine, op: &Op, lists: &[Access]) -> Self {
        let bounds = if let Op::Dma(op) = op { [op.src_bound, op.dst_bound] } else { Default::default() };
        Self {
            descriptors: if engine == Engine::Pool { Descriptors::Software } else { Descriptors::Hardware },
            bounds: bounds.iter().filter(|bound| bound.is_enabled()).count() as u8,
            indices: lists.iter().map(|it| elements(it) as u32 * it.region.partitions.count_ones()).sum(),
        }
    }
}

impl Compute {
    fn of(engine: Engine, class: Timing, op: &Op, accesses: &[Access]) -> Self {
        let sources = || accesses.iter().filter(|access| access.usage == Use::Read);
        let longest = accesses.iter().map(elements).fold(1, u64::max);
        let pointers = sources().skip(1).filter(|it| it.region.axes[0].step == 0 && elements(it) == 1).count();
        let streams = || accesses.iter().filter(|access| elements(access) == longest);
        let operand = |access: &Access| Operand {
            space: space(access).unwrap_or(Space::Sbuf),
            element_bytes: access.format.bytes() as u8,
            is_scattered: step(access) > NEAR && elements(access) == longest,
        };
        let width = |access: &Access| if access.format.is_integer() { 4 } else { access.format.bytes() as u8 };
        let mut compute = Self {
            engine,
            class,
            elements: longest as u32,
            partitions: accesses.iter().map(|it| it.region.partitions.count_ones()).max().unwrap_or(0) as u8,
            source: sources().next().map(operand),
            destination: accesses.iter().find(|access| access.usage != Use::Read).map(operand),
            tensors: (sources().count() - pointers) as u8,
            pointers: pointers as u8,
            reads_psum: sources().any(|access| space(access) == Some(Space::Psum)),
            element_bytes: streams().map(width).max().unwrap_or(4),
            is_contiguous: streams().all(|access| step(access) == access.region.run),
            has_fast_mode: true,
            takes_root: false,
        };
        match op {
            // The chip fetches a slope that is marked as being in memory, whatever the function.
            Op::Activate(op) if op.alpha.source != 0 && op.function != Function::PARAMETRIC_RELU => {
                compute.pointers += 1;
            }
            Op::TensorReduce(op) => {
                compute.has_fast_mode =
                    matches!(op.op, AluOp::ADD | AluOp::MAX) && sources().all(|it| it.format == Format::Bf16);
            }
            Op::TensorScalar(op) => compute.takes_root = [op.op0, op.op1].contains(&AluOp::RSQRT),
            Op::TopK(op) => compute.elements = op.n.saturating_add(op.k.div_ceil(4)),
            _ => {}
        }
        compute
    }
}

impl ArrayTile {
    pub const WHOLE: Self = Self { row_groups: 0xf, column_groups: 0xf };

    fn new(row_groups: u8, column_groups: u8) -> Self {
        let or_all = |groups: u8| if groups & 0xf == 0 { 0xf } else { groups & 0xf };
        Self { row_groups: or_all(row_groups), column_groups: or_all(column_groups) }
    }
}

impl Weights {
    fn of(op: &Op, accesses: &[Access]) -> Self {
        let special = |rows, columns, tile| Self {
            rows,
            columns,
            tile,
            is_fp32: false,
            transposes: false,
            is_scattered: accesses.first().is_some_and(|source| step(source) > NEAR),
            is_special: true,
        };
        match op {
            Op::Ldweights(op) => Self {
                is_fp32: op.fp32_mode != Fp32Mode::NONE,
                transposes: op.transpose,
                is_special: false,
                ..special(op.rows, op.columns, ArrayTile::new(op.row_group, op.column_group))
            },
            Op::LdweightsMx(op) => special(op.rows, op.columns, ArrayTile::new(op.row_group, op.column_group)),
            Op::LdTags(op) => special(op.rows, op.columns / 4, ArrayTile::new(op.row_group, op.column_group)),
            _ => special(128, 128, ArrayTile::WHOLE),
        }
    }
}

impl Product {
    fn of(op: &Op, accesses: &[Access]) -> Self {
        let (size, groups, mode, depth) = match op {
            Op::Matmul(op) => {
                let depth = 1 + u8::from(op.performance == PerformanceMode::DOUBLE_ROW);
                ([op.rows, op.columns], [op.row_group, op.column_group], op.fp32_mode, depth)
            }
            Op::MatmulMx(op) => ([op.rows, op.columns], [op.row_group, op.column_group], Fp32Mode::NONE, 4),
            Op::MatmulSparse(op) => {
                ([op.rows, op.columns], [op.row_group, op.column_group], op.fp32_mode, op.src.counts[3] as u8)
            }
            _ => ([0; 2], [0; 2], Fp32Mode::NONE, 0),
        };
        let results = accesses.iter().filter(|access| access.usage != Use::Read && depth > 0);
        Self {
            rows: size[0],
            columns: size[1],
            moving: results.map(elements).sum::<u64>() as u32,
            tile: ArrayTile::new(groups[0], groups[1]),
            is_fp32: mode == Fp32Mode::LOW_HIGH,
            is_second_pass: false,
            transposes: matches!(op, Op::Matmul(op) if op.transpose),
            depth,
        }
    }

    pub fn cycles(&self) -> f64 {
        f64::from(self.moving) * if self.is_fp32 { 2.0 } else { 1.0 }
    }

    /// The share of the array that it uses.
    pub fn cells(&self) -> f64 {
        f64::from(self.rows) * f64::from(self.columns) / (128.0 * 128.0)
    }

    /// Multiplications and additions. The two passes of an fp32 product count once.
    pub fn operations(&self) -> f64 {
        let depth = if self.transposes || self.is_second_pass { 0 } else { self.depth };
        2.0 * f64::from(self.rows) * f64::from(self.columns) * f64::from(self.moving) * f64::from(depth)
    }
}

impl Transfer {
    /// `accesses` has each descriptor's sources, and then its destination.
    pub(super) fn of(descriptors: Descriptors, accesses: &[Access], transposes: bool) -> Self {
        let in_hbm = |access: Option<&Access>| access.is_some_and(|access| space(access).is_none());
        let route = match (in_hbm(accesses.first()), in_hbm(accesses.last())) {
            (true, false) => Route::Load,
            (false, true) => Route::Store,
            (true, true) => Route::WithinHbm,
            (false, false) => Route::WithinSbuf,
        };
        let (mut bytes, mut hbm_bytes, mut runs, mut partitions) = (0, 0, 0, 0u128);
        for descriptor in accesses.chunk_by(|one, next| one.usage == Use::Read || next.usage != Use::Read) {
            let mut sides = [(0, 0); 2];
            for access @ Access { usage, region, .. } in descriptor {
                let (side, own) = (&mut sides[usize::from(*usage != Use::Read)], total_bytes(region));
                *side = (side.0 + own, side.1 + own / region.run.max(1));
                match space(access) {
                    Some(_) => partitions |= region.partitions,
                    None => hbm_bytes += own,
                }
            }
            bytes += sides[0].0.max(sides[1].0);
            runs += sides[0].1.max(sides[1].1).max(1);
        }
        let in_hbm =
            accesses.iter().filter(|it| space(it).is_none() && (it.usage == Use::Read) == (route == Route::Load));
        Self {
            descriptors,
            route,
            bytes,
            hbm_bytes,
            runs,
            partitions: partitions.count_ones() as u8,
            first_partition: partitions.trailing_zeros() as u8 % 128,
            runs_per_line: runs_per_line(in_hbm.map(|access| &access.region), runs),
            transposes,
            is_first_transpose: false,
            crosses_cores: route == Route::WithinSbuf
                && accesses.iter().any(|it| it.region.memory != accesses[0].region.memory),
        }
    }
}

fn runs_per_line<'a>(regions: impl Iterator<Item = &'a Region>, runs: u64) -> u16 {
    let (mut bytes, mut lines, mut start, mut end) = (0, 0, i128::MAX, i128::MIN);
    for region in regions {
        let own = region.extent();
        // Axes that step by less than a line stay in the lines that they have reached.
        let (reach, repeats) =
            region.axes.iter().fold((region.run, 1), |(reach, repeats), axis| match axis.step.unsigned_abs() {
                step @ ..LINE => (reach + axis.count.saturating_sub(1) * step, repeats),
                _ => (reach, repeats * axis.count),
            });
        lines += reach.div_ceil(LINE) * repeats;
        (bytes, start, end) = (bytes + region.bytes(), start.min(own.start), end.max(own.end));
    }
    if bytes == 0 {
        return 1;
    }
    let lines = lines.min(((end - start) as u64).div_ceil(LINE)).max(1);
    (runs.max(bytes / LINE) / lines).clamp(1, runs.min(u16::MAX.into())) as u16
}

impl Collective {
    /// Ranks are taken to fill the cores of one chip after another.
    pub(super) fn of(program: &Program, meeting: &Meeting) -> Self {
        let cores_per_chip = if program.generation() < Generation::Cayman { 2 } else { 8 };
        let ranks_per_chip = (cores_per_chip / program.cores()).max(1);
        let spread = |ranks_in_one: usize| {
            let mut places = Vec::from_iter(meeting.members.iter().map(|rank| rank / ranks_in_one));
            places.sort_unstable();
            places.chunk_by(usize::eq).count() as u16
        };
        let (own, in_sbuf) = (meeting.collective, meeting.collective.in_sbuf.is_some());
        let bytes: u64 = own.sizes.iter().map(|sizes| sizes.source.max(sizes.destination)).sum();
        Self {
            kind: own.kind,
            members: meeting.members.len() as u16,
            chips: spread(ranks_per_chip),
            hosts: spread(ranks_per_chip * CHIPS_PER_HOST),
            // In SBUF, each core has a part of its own.
            bytes: bytes * if in_sbuf { program.cores() as u64 } else { 1 },
            in_sbuf,
            follows: meeting.follows.is_some(),
        }
    }
}
