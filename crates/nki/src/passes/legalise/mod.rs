//! Rewrites calls that no instruction can do as they stand.
//!
//! An operand that an instruction cannot reach is *staged*: a copy moves it to a dense temporary tile, or back from one.

mod pe;
mod transfer;

use std::collections::HashMap;
use std::ops::Range;

use hadal_isa::Space;

use crate::error::{Error, Result};
use crate::kernel::{Call, Kernel, Settings, Tiles};
use crate::record::{DgeMode, Dynamic, Home, LineId, Op, Operator, Role, Scalar, Type, View, Wish};
use crate::walk::{Limits, Walk};

/// The entries of POOL's gather buffer.
pub(crate) const GATHER_ENTRIES: u64 = 512;
const QUADRANT: u8 = 32;
const CONTIGUOUS: Limits = Limits::run(u64::MAX);

pub(crate) fn run(kernel: &mut Kernel) -> Result {
    let Kernel { settings, tiles, cores } = kernel;
    for core in cores {
        let mut pass = Legaliser {
            settings,
            tiles,
            line: 0,
            origin: 0,
            calls: Vec::with_capacity(core.calls.len()),
            afterwards: Vec::new(),
            identities: HashMap::new(),
            prologue: Vec::new(),
        };
        for call in core.calls.drain(..) {
            (pass.line, pass.origin) = (call.line, call.origin);
            pass.call(call.op)?;
        }
        pass.calls.splice(0..0, pass.prologue);
        core.calls = pass.calls;
    }
    Ok(())
}

struct Legaliser<'k> {
    settings: &'k Settings,
    tiles: &'k mut Tiles,
    line: LineId,
    origin: u32,
    calls: Vec<Call>,
    /// The copies that take the current call's staged results to their places.
    afterwards: Vec<Op>,
    identities: HashMap<Type, View>,
    prologue: Vec<Call>,
}

impl Legaliser<'_> {
    fn push(&mut self, op: Op) {
        self.calls.push(Call::new(self.line, self.origin, op));
    }

    fn call(&mut self, mut op: Op) -> Result {
        let outer = std::mem::take(&mut self.afterwards);
        self.indices_of(&mut op);
        self.single_elements(&mut op)?;
        let op = self.rewrite(op)?;
        op.into_iter().for_each(|op| self.push(op));
        for copy in std::mem::replace(&mut self.afterwards, outer) {
            self.call(copy)?;
        }
        Ok(())
    }

    /// The call that is left to do, if any.
    fn rewrite(&mut self, mut op: Op) -> Result<Option<Op>> {
        use Role::{Read, Write};
        match &mut op {
            Op::NcMatmul { .. } => return self.matmul(op).map(Some),
            Op::NcMatmulMx { .. } => return self.matmul_mx(op).map(Some),
            Op::NcTranspose { dst, data, engine } => return self.transpose(dst.clone(), data.clone(), *engine),
            Op::DmaCopy { .. } | Op::DmaTranspose { .. } | Op::DmaCompute { .. } => return self.transfer(op),

            Op::TensorCopy { dst, src, .. } | Op::Reciprocal { dst, data: src } => self.keep_apart(dst, [src], 4)?,
            Op::TensorScalar { dst, data, .. } | Op::Dropout { dst, data, .. } => self.keep_apart(dst, [data], 3)?,
            Op::TensorTensor { dst, data1, data2, .. } => self.keep_apart(dst, [data1, data2], 3)?,
            Op::ScalarTensorTensor { dst, data, operand1, .. } => self.keep_apart(dst, [data, operand1], 2)?,
            Op::Activation { dst, data, .. } => self.keep_apart(dst, [data], 3)?,
            Op::Activate2 { dst, data, .. } => self.patterns([(data, Read), (dst, Write)], 2)?,
            Op::TensorScalarReduce { dst, data: src, .. }
            | Op::TensorScalarCumulative { dst, src, .. }
            | Op::Exponential { dst, src, .. } => self.patterns([(src, Read), (dst, Write)], 3)?,
            Op::SequenceBounds { dst, segment_ids } => {
                self.patterns([(segment_ids, Read)], 3)?;
                self.fit(dst, Write, &CONTIGUOUS)?;
            }
            Op::NonzeroWithCount { dst, src, .. } => self.patterns([(src, Read), (dst, Role::Update)], 3)?,
            Op::TensorTensorScan { dst, data0: one, data1: other, .. }
            | Op::SelectReduce { dst, predicate: one, on_true: other, .. } => {
                self.patterns([(one, Read), (other, Read), (dst, Write)], 2)?
            }
            Op::RangeSelect { dst, on_true_tile, .. } | Op::AffineSelect { dst, on_true_tile, .. } => {
                self.patterns([(on_true_tile, Read), (dst, Write)], 2)?
            }
            Op::TensorCopyPredicated { dst, src, predicate, reverse_pred } => {
                if let Scalar::Tile(src) = src {
                    self.keep_apart(dst, [src], 3)?;
                    // Only the instruction that copies a number can invert its predicate.
                    if std::mem::take(reverse_pred) {
                        *predicate = self.is_zero(predicate);
                    }
                }
            }
            Op::TensorReduce { dst, data, axes, .. } => {
                let (kept, reduced) = data.dims[1..].split_at((data.dims.len() - 1).saturating_sub((*axes).into()));
                let [kept, reduced] = [kept, reduced].map(|dims| Walk::of(data, dims));
                let fits = kept.fits(&Limits::pattern(4 - reduced.loops.len().clamp(1, 4)));
                if !(data.is_indirect() || fits && reduced.fits(&Limits::pattern(4))) {
                    self.stage(data, Read, 0)?;
                }
                self.patterns([(dst, Write)], 4)?;
            }
            Op::BnStats { dst, data: src } | Op::BnAggr { dst, data: src } | Op::Max8 { dst, src } => {
                self.patterns([(src, Read)], 4)?;
                self.patterns([(dst, Write)], 2)?;
            }
            Op::NcFindIndex8 { dst, data, vals } => {
                self.patterns([(data, Read)], 4)?;
                self.patterns([(vals, Read), (dst, Write)], 2)?;
            }
            Op::NcMatchReplace8 { dst, data, vals, .. } => {
                self.patterns([(data, Read), (dst, Write)], 4)?;
                self.patterns([(vals, Read)], 2)?;
            }
            Op::QuantizeMx { dst, src, dst_scale } => {
                self.patterns([(src, Read)], 3)?;
                self.fit(dst, Write, &CONTIGUOUS)?;
                self.scales(dst_scale, src.lanes(), None, Role::Update)?;
            }
            Op::Iota { dst, .. } | Op::RandGetState { dst, .. } => self.patterns([(dst, Write)], 4)?,
            Op::TensorPartitionReduce { dst, data, .. } => self.patterns([(data, Read), (dst, Write)], 4)?,
            Op::LocalGather { dst, src_buffer, index, .. } => {
                for view in [src_buffer, index] {
                    if view.is_indirect() || !view.free().is_contiguous() {
                        self.stage(view, Read, view.partition)?;
                    }
                }
                self.patterns([(dst, Write)], 4)?;
            }
            Op::NcNGather { dst, data, indices } => {
                let has_rounds = data.width() > GATHER_ENTRIES;
                self.fit(data, Read, &if has_rounds { CONTIGUOUS } else { Limits::pattern(4) })?;
                if has_rounds && (self.may_overlap(dst, data) || self.may_overlap(dst, indices)) {
                    self.stage(dst, Write, 0)?;
                }
                self.patterns([(indices, Read), (dst, Write)], 4)?;
            }
            Op::Topk { val_dst, idx_dst, src, .. } => {
                self.patterns([(src, Read)], 3)?;
                self.patterns([(val_dst, Write), (idx_dst, Write)], 1)?;
            }
            Op::RandSetState { src_seeds, .. } => self.patterns([(src_seeds, Read)], 1)?,
            Op::RegisterLoad { src, .. } | Op::SetRngSeed { src_seeds: src } => self.keep_in_sbuf(src, Read)?,
            Op::RegisterStore { dst, .. } => self.keep_in_sbuf(dst, Write)?,
            Op::Sendrecv { src, dst, .. } => {
                // The other core's data can land before this core's has left.
                if self.may_overlap(dst, src) {
                    self.stage(src, Read, 0)?;
                }
                self.make_static(src, Read)?;
                self.make_static(dst, Write)?;
            }
            Op::Collective { dst, src, src1, .. } => {
                for view in [src].into_iter().chain(src1) {
                    self.make_rectangular(view, Read)?;
                }
                self.make_rectangular(dst, Write)?;
            }
            Op::Memset { .. }
            | Op::Rng { .. }
            | Op::Rand2 { .. }
            | Op::NcStreamShuffle { .. }
            | Op::CoreBarrier { .. }
            | Op::RankId { .. }
            | Op::RegisterMove { .. }
            | Op::For { .. }
            | Op::While { .. }
            | Op::End {} => {}
        }
        Ok(Some(op))
    }

    /// A dense tile in SBUF with a view's shape, whose first partition is `first`.
    fn temporary_like(&mut self, view: &View, dtype: Type, first: u8) -> View {
        let mut shape: Vec<_> = view.dims.iter().map(|&(_, count)| count).collect();
        if view.is_indirect() {
            shape = vec![shape[0], view.width()];
        }
        shape[0] += u64::from(first);
        let name = format!("{}.staged", self.tiles[view.storage].storage.name);
        let mut temporary = self.tiles.temporary(&name, self.line, Home::Sbuf(None), dtype, shape);
        (temporary.partition, temporary.dims[0].1) = (first, view.dims[0].1);
        temporary
    }

    fn copy(&self, dst: View, src: View) -> Op {
        let is_aligned = |view: &View| {
            let alignment = view.lanes().next_power_of_two().max(QUADRANT);
            self.tiles.space(view).is_some()
                && view.partition.is_multiple_of(alignment)
                && (view.dims[0].0 == 1 || view.lanes() == 1)
        };
        match is_aligned(&dst) && is_aligned(&src) && dst.lanes() == src.lanes() {
            true => Op::TensorCopy { dst, src, engine: Wish::Unknown },
            false => Op::DmaCopy { dst, src, skip: false, dge_mode: DgeMode::Unknown, engine: Wish::Unknown },
        }
    }

    /// Puts a temporary tile in a view's place.
    fn replace(&mut self, view: &mut View, role: Role, temporary: View) -> Result {
        let original = std::mem::replace(view, temporary.clone());
        if role != Role::Write {
            self.call(self.copy(temporary.clone(), original.clone()))?;
        }
        if role.writes() {
            self.afterwards.push(self.copy(original, temporary));
        }
        Ok(())
    }

    fn stage(&mut self, view: &mut View, role: Role, first: u8) -> Result {
        let temporary = self.temporary_like(view, view.dtype, first);
        self.replace(view, role, temporary)
    }

    /// Stages a view that is not within the limits.
    fn fit(&mut self, view: &mut View, role: Role, limits: &Limits) -> Result {
        let fits = |view: &View| view.is_indirect() || view.free().factored(limits).fits(limits);
        if !fits(view) {
            self.stage(view, role, view.partition)?;
        }
        match fits(view) {
            true => Ok(()),
            false => Err(Error::kernel(
                self.line,
                format!("one instruction cannot take {} elements of a partition; do this in parts", view.width()),
            )),
        }
    }

    fn patterns<const N: usize>(&mut self, views: [(&mut View, Role); N], loops: usize) -> Result {
        views.into_iter().try_for_each(|(view, role)| self.fit(view, role, &Limits::pattern(loops)))
    }

    fn may_overlap(&self, one: &View, other: &View) -> bool {
        let [(a, own), (b, theirs)] = [one, other].map(|view| {
            let tile = &self.tiles[view.storage];
            let Range { start, end } =
                if view.dynamic.is_some() { 0..tile.bytes() as i64 } else { view.free().extent() };
            let address = tile.explicit().map_or(0, |(_, byte)| i64::from(byte));
            (tile, address + start..address + end)
        });
        let share_addresses =
            one.storage == other.storage || a.space() == b.space() && a.explicit().is_some() && b.explicit().is_some();
        share_addresses && own.start < theirs.end && theirs.start < own.end
    }

    /// A call that will be split reads some of its sources after it has written some of its results. So a source that
    /// the destination may overlap is staged, unless each result takes the place of its own operand.
    fn keep_apart<const N: usize>(&mut self, dst: &View, sources: [&mut View; N], loops: usize) -> Result {
        let fits = |view: &View| view.is_indirect() || view.free().fits(&Limits::pattern(loops));
        if fits(dst) && sources.iter().all(|source| fits(source)) {
            return Ok(());
        }
        for source in sources {
            if self.may_overlap(dst, source) && dst != source || dst.is_indirect() && !fits(source) {
                self.stage(source, Role::Read, source.partition)?;
            }
        }
        Ok(())
    }

    /// A sequencer cannot reach PSUM.
    fn keep_in_sbuf(&mut self, view: &mut View, role: Role) -> Result {
        if self.tiles.space(view) == Some(Space::Psum) { self.stage(view, role, 0) } else { Ok(()) }
    }

    /// Stages a view whose address data decides, for a block of descriptors.
    fn make_static(&mut self, view: &mut View, role: Role) -> Result {
        match (&view.dynamic, self.tiles.space(view)) {
            (None, _) => Ok(()),
            (Some(_), Some(_)) => self.stage(view, role, 0),
            (Some(_), None) => {
                let (shape, name) = (view.dims.iter().map(|&(_, count)| count).collect(), "staged");
                let temporary = self.tiles.temporary(name, self.line, Home::Private, view.dtype, shape);
                self.replace(view, role, temporary)
            }
        }
    }

    /// A collective takes the same adjacent bytes of neighbouring partitions, at a fixed address.
    fn make_rectangular(&mut self, view: &mut View, role: Role) -> Result {
        let is_rectangular =
            view.dynamic.is_none() && view.free().is_contiguous() && (view.dims[0].0 == 1 || view.lanes() == 1);
        if is_rectangular || self.tiles.space(view).is_none() { Ok(()) } else { self.stage(view, role, 0) }
    }

    /// An instruction names a value for each partition by its address alone, so a copy picks an indirect one.
    fn single_elements(&mut self, op: &mut Op) -> Result {
        let mut result = Ok(());
        if !matches!(op, Op::TensorCopy { .. } | Op::NcMatmul { .. } | Op::NcMatmulMx { .. } | Op::QuantizeMx { .. }) {
            op.each_operand(|view, role| {
                if view.is_indirect() && view.width() == 1 && result.is_ok() {
                    result = self.stage(view, role, view.partition);
                }
            });
        }
        result
    }

    /// Operands that were the same view stay so.
    fn indices_of(&mut self, op: &mut Op) {
        let mut done = Vec::<(View, View)>::new();
        op.each_operand(|view, _| {
            if let Some((_, after)) = done.iter().find(|(before, _)| before == view) {
                *view = after.clone();
            } else if view.dynamic.is_some() {
                let before = view.clone();
                self.indices(view);
                done.push((before, view.clone()));
            }
        });
    }

    /// Brings a view's indices into the form that the chip reads.
    fn indices(&mut self, view: &mut View) {
        let is_vector = view.has_vector_offset();
        let is_scalar = matches!(view.dynamic.as_deref(), Some(Dynamic::Scalar { .. }));
        let Some(index) = view.index_mut() else { return };
        let wanted = match index.dtype {
            Type::Int32 | Type::Uint32 if is_vector => index.dtype,
            // A negative index must stay out of bounds.
            _ if is_vector => Type::Int32,
            other => other,
        };
        let is_reachable = self.tiles.space(index) != Some(Space::Psum) && (is_scalar || index.free().is_contiguous());
        let is_placed = !is_vector || index.partition == 0 && (index.dims[0].0 == 1 || index.lanes() == 1);
        if !is_reachable || !is_placed || wanted != index.dtype {
            let temporary =
                self.temporary_like(index, wanted, if is_vector || is_scalar { 0 } else { index.partition });
            let copy = self.copy(temporary.clone(), std::mem::replace(index, temporary));
            self.push(copy);
        }
    }

    fn is_zero(&mut self, data: &View) -> View {
        let dst = self.temporary_like(data, Type::Uint8, data.partition);
        let (op0, op1, [operand0, operand1]) = (Operator::Equal, Operator::Bypass, [0.0; 2].map(Scalar::Number));
        let (data, engine) = (data.clone(), Wish::Vector);
        self.push(Op::TensorScalar {
            dst: dst.clone(),
            data,
            op0,
            operand0,
            reverse0: false,
            op1,
            operand1,
            reverse1: false,
            engine,
        });
        dst
    }
}
