//! The instructions that start a collective. The engine goes on at once, and the update comes when it has finished.

use hadal_isa::layout::{CollectiveExtension, SendReceive, TriggerAllReduce, TriggerCollective, TriggerCollective2};
use hadal_isa::{
    AddressForm, Chain, CollectiveAxis, CollectiveKind as Code, CollectiveOp, CollectiveSide, Dtype, Events,
    Instruction, Op, Update, UpdateMode, WaitMode,
};
use hadal_neff::VariableKind;
use hadal_numerics::Format;

use super::request::{Partners, Request};
use crate::base::collective::{Collective, CollectiveKind as Kind, InSbuf, Reduction};
use crate::base::error::Result;
use crate::base::region::Axis;
use crate::image::collective::TableRows;
use crate::image::placement::{Place, Pointer};
use crate::lower::kernel::Kernel;
use crate::lower::lowering::Lowering;
use crate::ops::dma::descriptor::Operand;

/// The rings that the runtime has.
pub(crate) const CHANNELS: u16 = 4;

const HIGHEST_PRIORITY: u8 = 4;

/// The wait and the update that the engine itself makes for an instruction.
#[inline]
pub(crate) fn engine_events(cx: &Lowering, Instruction { op, events, .. }: &Instruction) -> Events {
    let without_update = Events { update_mode: UpdateMode::NONE, ..*events };
    match op {
        // A chain is started once, by its first member.
        Op::TriggerCollective2(_) if is_later_in_chain(cx, cx.site.index) => {
            Events { wait_mode: WaitMode::NONE, ..without_update }
        }
        Op::TriggerCollective2(_) | Op::TriggerCollective(_) | Op::TriggerAllReduce(_) | Op::SendReceive(_) => {
            without_update
        }
        _ => *events,
    }
}

/// What is in the slot after the one at `index`.
fn op_after(cx: &Lowering, index: usize) -> Option<Op> {
    (index + 1 < cx.stream().len()).then(|| Instruction::decode_at(cx.generation, cx.stream(), index + 1).op)
}

fn chain_at(cx: &Lowering, index: usize) -> Option<Chain> {
    if let Op::CollectiveExtension(extension) = op_after(cx, index)? { Some(extension.chain) } else { None }
}

fn is_later_in_chain(cx: &Lowering, index: usize) -> bool {
    matches!(chain_at(cx, index), Some(Chain::MIDDLE | Chain::LAST))
}

/// Checks an instruction's place in its chain, and returns whether further members follow.
fn chain_goes_on(cx: &Lowering, chain: Chain) -> Result<bool> {
    require!(chain.is_known(), "{chain} is no place in a chain");
    let (index, goes_on) = (cx.site.index, matches!(chain, Chain::FIRST | Chain::MIDDLE));
    let before = index.checked_sub(2).and_then(|index| chain_at(cx, index));
    let is_joined = is_later_in_chain(cx, index) == matches!(before, Some(Chain::FIRST | Chain::MIDDLE))
        && goes_on == is_later_in_chain(cx, index + 2);
    modelled!(is_joined, "a chain of collectives whose members do not directly follow each other, from first to last");
    Ok(goes_on)
}

/// What every form says of the operation: it is on stream 0, in HBM.
fn operation(cx: &Lowering, code: Code, op: CollectiveOp, dtype: Dtype) -> Result<Collective> {
    let kind = match code {
        Code::ALL_REDUCE => Kind::AllReduce,
        Code::REDUCE_SCATTER => Kind::ReduceScatter,
        Code::ALL_GATHER => Kind::AllGather,
        Code::ALL_TO_ALL => Kind::AllToAll,
        Code::ALL_TO_ALL_V => Kind::AllToAllV,
        Code::PERMUTE => Kind::Permute,
        Code::RING_PERMUTE => Kind::RingPermute,
        Code::RING_PERMUTE_REDUCE => Kind::RingPermuteReduce,
        _ => return Err(cause!(Gap, "a collective of the kind {code}")),
    };
    let reduction = match op {
        _ if !matches!(kind, Kind::AllReduce | Kind::ReduceScatter | Kind::RingPermuteReduce) => None,
        CollectiveOp::ADD => Some(Reduction::Add),
        CollectiveOp::MAX => Some(Reduction::Max),
        CollectiveOp::MIN => Some(Reduction::Min),
        CollectiveOp::NONE => return Err(cause!(IllegalInstruction, "the {kind} has no operator")),
        _ => return Err(cause!(Gap, "a collective with the operator {op}")),
    };
    let format = cx.format(dtype)?;
    modelled!(format.bits() >= 8, "a collective of {format}");
    Ok(Collective { reduction, format, ..plain(kind) })
}

fn plain(kind: Kind) -> Collective {
    Collective { kind, reduction: None, format: Format::U8, stream: 0, channel: 0, in_sbuf: None, sizes: Vec::new() }
}

fn request(collective: Collective, set: u16, operands: Vec<[Option<Operand>; 3]>, update: Update) -> Request {
    let partners = if collective.kind == Kind::Permute { Partners::Pairs(set) } else { Partners::Group(set) };
    Request { collective, partners, operands, in_blocks: [false; 2], rows: TableRows::default(), scratch: None, update }
}

/// Consecutive elements of a variable in HBM.
fn run_in(cx: &Lowering, variable: u32, offset: u64, count: u64, format: Format) -> Result<Operand> {
    let (place, element) = (cx.variable(variable)?, format.bytes() as u64);
    require!(matches!(place, Place::Hbm(_)), "this operand of a collective must be in HBM");
    require!(count > 0, "an operand has a count of 0");
    let (pointer, run) = (Pointer { place, offset: offset.saturating_mul(element) }, count.saturating_mul(element));
    Ok(Operand { pointer, run, axes: [Axis::ONCE; 3], format, is_steered: false })
}

/// The buffers of an operand: one, or all those of a list.
fn buffers(cx: &Lowering, side: &CollectiveSide, format: Format) -> Result<Vec<Operand>> {
    let AddressForm::Variable(address) = side.address.form() else {
        return Err(cause!(IllegalInstruction, "the address of a collective's operand must name a variable"));
    };
    let (variables, element) = (&cx.core().variables, format.bytes() as i64);
    if let Some(VariableKind::List(ids)) = variables.get(address.variable as usize).map(|variable| &variable.kind) {
        require!(!ids.is_empty(), "a collective's list is empty");
        let whole = |&id: &u32| {
            let size = if let Place::Hbm(window) = cx.variable(id)? { window.size } else { 0 };
            require!(size % element as u64 == 0, "the {size} bytes of a listed variable are not whole {format}");
            run_in(cx, id, 0, size / element as u64, format)
        };
        return ids.iter().map(whole).collect();
    }
    require!(side.elements() > 0, "an operand has a count of 0");
    let pointer = Pointer { place: cx.variable(address.variable)?, offset: address.offset.into() };
    let [inner, mut outer] =
        [0, 1].map(|it| Axis { count: side.counts[it].into(), step: i64::from(side.steps[it]) * element });
    if let Place::Sbuf { core } = pointer.place {
        let stride = i64::from(cx.generation.geometry().sbuf_stride);
        require!(core == cx.site.core, "a collective cannot use the other core's SBUF");
        require!(inner.count == 1 || inner.step == element, "in SBUF, a collective's free axis must have a step of 1");
        let is_next_partition = outer.count == 1 || [stride, stride * element].contains(&outer.step);
        require!(is_next_partition, "in SBUF, a collective's outer axis must go from one partition to the next");
        outer.step = stride;
    }
    Ok(vec![Operand { pointer, run: element as u64, axes: [inner, outer, Axis::ONCE], format, is_steered: false }])
}

/// Whether the longer step clears all that the shorter one covers. Otherwise the order of the writes could matter.
fn is_nested(operand: &Operand) -> bool {
    let mut axes = operand.axes;
    axes.sort_unstable_by_key(|axis| axis.step.unsigned_abs());
    let grow = |covered: u64, axis: &Axis| {
        let step = axis.step.unsigned_abs();
        (step >= covered).then(|| covered.saturating_add(step.saturating_mul(axis.count - 1)))
    };
    axes.iter().filter(|axis| axis.count > 1).try_fold(operand.run, grow).is_some()
}

/// `None` if the operands are in HBM.
fn layout(
    kind: Kind,
    axis: CollectiveAxis,
    [source, second, destination]: [Option<Operand>; 3],
) -> Result<Option<InSbuf>> {
    let operands = [source, second.filter(|_| kind != Kind::AllToAllV), destination];
    let is_in_sbuf = |operand: &Operand| matches!(operand.pointer.place, Place::Sbuf { .. });
    if !operands.iter().flatten().any(is_in_sbuf) {
        require!(axis == CollectiveAxis::FREE, "a collective in HBM has no axis {axis}");
        return Ok(None);
    }
    require!(!matches!(kind, Kind::AllToAll | Kind::AllToAllV | Kind::Permute), "the {kind} cannot use SBUF");
    require!(operands.iter().flatten().all(is_in_sbuf), "a collective cannot go between SBUF and HBM");
    require!(axis.is_known(), "a collective has no axis {axis}");
    let by_partition = axis == CollectiveAxis::PARTITION && kind.wholes() != [false; 2];
    let [from, _, to] = operands.map(|operand| operand.map_or([0; 2], |it| [it.axes[0].count, it.axes[1].count]));
    let (kept, what) = if by_partition { (0, "elements in a partition") } else { (1, "partitions") };
    require!(from[kept] == to[kept], "the source has {} {what}, and the destination {}", from[kept], to[kept]);
    Ok(Some(InSbuf { partitions: from[1] as u32, by_partition }))
}

fn scratch(cx: &Lowering, extension: &CollectiveExtension) -> Option<Operand> {
    let step = cx.generation.geometry().sbuf_stride.into();
    let operand = Operand {
        pointer: Pointer { place: Place::Sbuf { core: cx.site.core }, offset: extension.scratch.into() },
        run: extension.scratch_bytes.into(),
        axes: [Axis { count: extension.scratch_partitions.into(), step }, Axis::ONCE, Axis::ONCE],
        format: Format::U8,
        is_steered: false,
    };
    (operand.bytes() > 0).then_some(operand)
}

pub(crate) fn extended(cx: &mut Lowering, op: &TriggerCollective2, update: Update) -> Result<Kernel> {
    let extension = match op_after(cx, cx.site.index) {
        Some(Op::CollectiveExtension(extension)) => extension,
        Some(Op::Raw(raw)) if raw.bytes()[0] == 0xda => {
            return Err(cause!(Gap, "an extension with bits set that no field explains"));
        }
        _ => return Err(cause!(IllegalInstruction, "trigger_collective2 needs an extension in the next slot")),
    };
    modelled!(extension.copy_to_other_core == 0, "a collective that copies its result to the other core");
    require!(extension.channel < CHANNELS, "there is no channel {}", extension.channel);
    require!(extension.priority <= HIGHEST_PRIORITY, "there is no priority {}", extension.priority);
    let mut collective = operation(cx, op.kind, op.op, op.dtype)?;
    let (kind, format) = (collective.kind, collective.format);

    let (sources, destinations) = (buffers(cx, &op.src, format)?, buffers(cx, &extension.dst, format)?);
    let seconds = match kind {
        Kind::RingPermuteReduce => Some(buffers(cx, &op.src1, format)?),
        Kind::AllToAllV => Some(buffers(cx, &op.src1, Format::U32)?),
        _ => None,
    };
    for others in seconds.iter().chain([&destinations]) {
        require!(others.len() == sources.len(), "the operands list {} and {} buffers", sources.len(), others.len());
    }
    modelled!(destinations.iter().all(is_nested), "a collective whose destination may visit an element twice");
    let of_buffer = |it: usize| [Some(sources[it]), seconds.as_ref().map(|all| all[it]), Some(destinations[it])];
    let operands = Vec::from_iter((0..sources.len()).map(of_buffer));
    if kind == Kind::AllToAllV {
        modelled!(operands.len() == 1, "a variable all-to-all on a list");
        require!(matches!(extension.rows & !0b1100, 0b11), "a table cannot supply the rows {:#x}", extension.rows);
    }

    collective.in_sbuf = layout(kind, op.axis, operands[0])?;
    collective.stream = extension.stream.into();
    if matches!(kind, Kind::RingPermute | Kind::RingPermuteReduce) {
        collective.channel = extension.channel;
    }
    let rows = TableRows { receive_counts: extension.rows & 4 != 0, receive_offsets: extension.rows & 8 != 0 };
    let update = if chain_goes_on(cx, extension.chain)? { Update::default() } else { update };
    Request { rows, scratch: scratch(cx, &extension), ..request(collective, extension.group, operands, update) }
        .issue(cx)
}

pub(crate) fn older(cx: &mut Lowering, op: &TriggerCollective, update: Update) -> Result<Kernel> {
    let collective = operation(cx, op.kind, op.op, op.dtype)?;
    let (kind, format) = (collective.kind, collective.format);
    require!(!matches!(kind, Kind::RingPermuteReduce | Kind::AllToAllV), "the {kind} needs a second source");
    require!(update.mode == UpdateMode::INCREMENT, "trigger_collective must add 1 to a semaphore when it is complete");
    let source = run_in(cx, op.src, op.src_offset, op.count, format)?;
    let destination = run_in(cx, op.dst, op.dst_offset, op.count, format)?;
    let in_blocks = if kind == Kind::AllToAll { [true; 2] } else { kind.wholes() };
    Request { in_blocks, ..request(collective, op.group, vec![[Some(source), None, Some(destination)]], update) }
        .issue(cx)
}

pub(crate) fn all_reduce(cx: &mut Lowering, op: &TriggerAllReduce, update: Update) -> Result<Kernel> {
    let collective = operation(cx, Code::ALL_REDUCE, op.op, op.dtype)?;
    let [source, destination] = [op.src, op.dst].map(|variable| run_in(cx, variable, 0, op.count, collective.format));
    let operands = vec![[Some(source?), None, Some(destination?)]];
    Request { partners: Partners::All, ..request(collective, 0, operands, update) }.issue(cx)
}

pub(crate) fn send_receive(cx: &mut Lowering, op: &SendReceive, update: Update) -> Result<Kernel> {
    let bytes = Some(run_in(cx, op.variable, op.offset, op.size, Format::U8)?);
    let (kind, operands) =
        if op.send { (Kind::Send, [bytes, None, None]) } else { (Kind::Receive, [None, None, bytes]) };
    Request { partners: Partners::Peer(op.peer), ..request(plain(kind), 0, vec![operands], update) }.issue(cx)
}
