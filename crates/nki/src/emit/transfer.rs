//! Transfers: static blocks of descriptors, and those that an engine generates as it runs.

use hadal_asm::{BlockOptions, dma_type};
use hadal_isa::layout::{Dma, DmaExtension, DmaTrigger};
use hadal_isa::{Bound, Combine, DmaKind, DmaSide, Dtype, Engine, Indexing, Name, Op as Instruction};
use hadal_neff::{Descriptor, DmaOp, Pattern};

use super::Emitter;
use super::operands::BOUND;
use crate::code::Agent;
use crate::error::{Error, Result};
use crate::passes::engines::static_issuer;
use crate::record::{DgeMode, Dynamic, Op, View};
use crate::walk::{self, Limits, Loop, Walk};

const STATIC: Limits = Limits { loops: 3, count: u64::MAX, step: u64::MAX, run: u64::MAX };
const GENERATED: Limits = Limits { loops: 2, count: u16::MAX as u64, step: i32::MAX as u64 / 4, run: 1 << 16 };
/// One row of a gather or a scatter.
const ROW: Limits = Limits::run(1 << 16);
/// The bits of a bound that turn its check on, and that make it skip what fails.
const CHECKED: u8 = 0x80;
const SKIPS: u8 = 0x40;

fn bound(skip: bool) -> Bound {
    Bound(CHECKED | if skip { SKIPS } else { 0 } | BOUND)
}

fn axes(range: std::ops::Range<usize>) -> Vec<usize> {
    range.collect()
}

impl Emitter<'_> {
    pub(super) fn transfer(&mut self, op: &Op) -> Result {
        match op {
            Op::DmaCopy { dst, src, skip, .. } if dst.has_vector_offset() || src.has_vector_offset() => {
                self.indexed(dst, src, *skip, Combine::OVERWRITE)
            }
            Op::DmaCopy { dst, src, skip, dge_mode, engine } => {
                let streams = [(self.whole(dst)?, GENERATED), (self.whole(src)?, GENERATED)];
                let fits = streams.iter().all(|(walk, limits)| walk.clone().factored(limits).fits(limits));
                if dst.dynamic.is_some() || src.dynamic.is_some() || *dge_mode != DgeMode::None && fits {
                    return pieces(&streams)
                        .iter()
                        .try_for_each(|piece| self.generate(engine.engine(), [dst, src], piece, *skip));
                }
                let op = if dst.dtype.code() == src.dtype.code() { DmaOp::Copy } else { DmaOp::Cast };
                self.block(engine.engine(), op, dst, self.variable(dst), std::slice::from_ref(src), None)
            }
            Op::DmaCompute { dst, srcs, skip } => match &srcs[..] {
                [_, src] if dst.has_vector_offset() || src.has_vector_offset() => {
                    self.indexed(dst, src, *skip, Combine::ADD)
                }
                _ => self.block(Engine::Pool, DmaOp::Add, dst, self.variable(dst), srcs, None),
            },
            Op::DmaTranspose { dst, src, skip, .. } if src.has_vector_offset() => {
                self.gather_transpose(dst, src, *skip)
            }
            Op::DmaTranspose { dst, src, .. } => self.transpose_block(dst, src),
            other => self.misplaced(other),
        }
    }

    fn whole(&self, view: &View) -> Result<Walk> {
        self.flat(view, &axes(0..view.dims.len()))
    }

    /// A static block that writes `dst`, which lies in the variable `target`.
    pub(super) fn block(
        &mut self,
        engine: Engine,
        op: DmaOp,
        dst: &View,
        target: u32,
        srcs: &[View],
        remote: Option<u8>,
    ) -> Result {
        let views = || std::iter::once(dst).chain(srcs);
        if views().any(|view| view.dynamic.is_some()) {
            return self.refuse("a static transfer whose address is known only when it runs");
        }
        let streams = views().map(|view| Ok((self.whole(view)?, STATIC))).collect::<Result<Vec<_>>>()?;
        let mut descriptors = Vec::new();
        for piece in pieces(&streams) {
            let variables = std::iter::once(target).chain(srcs.iter().map(|src| self.variable(src)));
            let sides = views().zip(variables).zip(&piece).map(|((view, variable), walk)| {
                let (run, loops) = walk.run();
                self.side(view, variable, walk.start, run, loops)
            });
            let sides = sides.collect::<Result<Vec<_>>>()?;
            descriptors.push(Descriptor::new(op.clone(), &sides[1..], sides[0]));
        }
        self.trigger(engine, descriptors, remote)
    }

    fn side(&self, view: &View, variable: u32, start: i64, run: u64, loops: &[Loop]) -> Result<Pattern> {
        let dimensions = Vec::from_iter([(run, 1)].into_iter().chain(loops.iter().map(|it| (it.count, it.step))));
        Pattern::new(variable, start as u64, dma_type(view.dtype.format()), &dimensions)
            .map_err(|error| Error::kernel(self.line, error))
    }

    fn trigger(
        &mut self,
        engine: Engine,
        descriptors: Vec<std::result::Result<Descriptor, hadal_neff::Error>>,
        remote: Option<u8>,
    ) -> Result {
        let (agent, name) = (Agent::Static(engine), format!("q{engine}Static"));
        let options = BlockOptions {
            semaphore: Some(agent.semaphore()),
            remote_semaphores: Vec::from_iter(remote),
            ..Default::default()
        };
        let block = self.builder.block(engine, &name, options).map_err(Error::record)?;
        for descriptor in descriptors {
            self.builder.descriptor(engine, descriptor.map_err(Error::record)?).map_err(Error::record)?;
        }
        let mut queue = Name([0; 32]);
        queue.0[..name.len()].copy_from_slice(name.as_bytes());
        // An exchange has opened its bundle with a barrier.
        if remote.is_none() {
            self.begin(engine);
        }
        self.push_for(agent, Instruction::DmaTrigger(DmaTrigger { queue, block, raw_count: false }));
        Ok(())
    }

    /// Both sides are a stream of tiles, one for each turn of the dimensions between the first and the last.
    fn transpose_block(&mut self, dst: &View, src: &View) -> Result {
        let last = src.dims.len() - 1;
        let [to, from] = [dst, src].map(|view| {
            let (rows, tiles) = (self.flat(view, &[0])?, self.flat(view, &axes(1..last))?);
            let loops = Vec::from_iter(rows.loops.iter().chain(&tiles.loops).copied());
            self.side(view, self.variable(view), rows.start, view.dims[last].1 * view.dtype.bytes(), &loops)
        });
        let op = DmaOp::Transpose {
            shape: [1, 1, src.dims[0].1 as u32, src.dims[last].1 as u32],
            element_size: src.dtype.bytes() as u8,
        };
        self.trigger(static_issuer(self.tiles, src).engine(), vec![Descriptor::new(op, &[from?], to?)], None)
    }

    fn generated_side(&mut self, view: &View, start: i64, run: u64, loops: &[Loop]) -> Result<DmaSide> {
        let mut side =
            DmaSide { address: self.device_address(view, start)?, steps: [0; 2], counts: [1; 2], run: run as u16 };
        for (axis, it) in loops.iter().enumerate() {
            let (Ok(step), Ok(count), true) = (it.step.try_into(), it.count.try_into(), axis < 2) else {
                return self.refuse(format_args!(
                    "an indexed transfer of `{}` with so many dimensions, or such large ones",
                    self.name(view)
                ));
            };
            (side.steps[axis], side.counts[axis]) = (step, count);
        }
        Ok(side)
    }

    fn dma(&self, [dst, src]: [&View; 2], sides: [DmaSide; 2]) -> Dma {
        let [dst_type, src_type] = if dst.dtype.code() == src.dtype.code() {
            [Dtype::U8; 2]
        } else {
            [dst, src].map(|view| view.dtype.code())
        };
        Dma {
            dst: sides[0],
            src: sides[1],
            semaphore: Agent::Generated(self.engine).semaphore(),
            src_type,
            dst_type,
            ..Dma::default()
        }
    }

    fn issue(&mut self, dma: Dma, extension: Option<DmaExtension>) {
        self.push_for(Agent::Generated(self.engine), Instruction::Dma(dma));
        extension.into_iter().for_each(|extension| self.push(Instruction::Extension(extension)));
    }

    fn generate(&mut self, engine: Engine, views: [&View; 2], walks: &[Walk], skip: bool) -> Result {
        self.begin(engine);
        let mut side = |which: usize| {
            let (run, loops) = walks[which].run();
            self.generated_side(views[which], walks[which].start, run, loops)
        };
        let sides = [side(0)?, side(1)?];
        let (mut dma, mut extension) = (self.dma(views, sides), None::<DmaExtension>);
        for (which, view) in views.into_iter().enumerate().filter(|(_, view)| skip && view.dynamic.is_some()) {
            if self.tiles.space(view).is_some() {
                return self.refuse("oob_mode.skip with a scalar_offset into SBUF");
            }
            let (size, it) = (self.tiles[view.storage].bytes(), extension.get_or_insert_default());
            let fields = [
                (&mut dma.dst_bound, &mut it.dst_bound, &mut it.dst_bound_high),
                (&mut dma.src_bound, &mut it.src_bound, &mut it.src_bound_high),
            ];
            if let Some((check, low, high)) = fields.into_iter().nth(which) {
                (*check, *low, *high) = (bound(true), size as u32, (size >> 32) as u32);
            }
        }
        self.issue(dma, extension);
        Ok(())
    }

    /// The loop over a side's rows. An indexed one's step is what an index is multiplied by.
    fn rows(&self, view: &View) -> Result<Loop> {
        let step = match view.dynamic.as_deref() {
            Some(&Dynamic::Vector { stride, .. }) => stride,
            _ => self.flat(view, &[0])?.loops.first().map_or(0, |it| it.step),
        };
        Ok(Loop { step, count: view.dims[0].1 })
    }

    /// Gives a transfer the lists of indices, and the bounds, of those of its sides that have them.
    fn with_indices(&self, mut dma: Dma, [dst, src]: [&View; 2], skip: bool) -> Result<(Dma, DmaExtension)> {
        let indexing = [Indexing::SCATTER, Indexing::GATHER, Indexing::BOTH]
            [usize::from(src.has_vector_offset()) << usize::from(dst.has_vector_offset())];
        let mut it = DmaExtension { indexing, index_error: !skip, ..Default::default() };
        for (view, check, list, limit) in [
            (dst, &mut dma.dst_bound, &mut it.dst_indices, &mut it.dst_bound),
            (src, &mut dma.src_bound, &mut it.src_indices, &mut it.src_bound),
        ] {
            if let Some(Dynamic::Vector { index, rows, .. }) = view.dynamic.as_deref() {
                (*check, *list, *limit) = (
                    bound(skip),
                    self.fixed_address(index, index.offset as i64)?,
                    u32::try_from(*rows).unwrap_or(u32::MAX),
                );
                it.index_partitions = index.lanes();
            }
        }
        Ok((dma, it))
    }

    /// A gather or a scatter moves one run for each index, so rows with gaps take several.
    fn indexed(&mut self, dst: &View, src: &View, skip: bool, combine: Combine) -> Result {
        let row = |view: &View| Ok((self.flat(view, &axes(1..view.dims.len()))?, ROW));
        for piece in pieces(&[row(dst)?, row(src)?]) {
            self.begin(Engine::Pool);
            let mut side =
                |view: &View, walk: &Walk| self.generated_side(view, walk.start, walk.run().0, &[self.rows(view)?]);
            let sides = [side(dst, &piece[0])?, side(src, &piece[1])?];
            let mut dma = Dma { kind: DmaKind::INDIRECT, ..self.dma([dst, src], sides) };
            if combine != Combine::OVERWRITE {
                (dma.dst_type, dma.src_type) = (dst.dtype.code(), src.dtype.code());
            }
            let (dma, extension) = self.with_indices(dma, [dst, src], skip)?;
            let repeated_indices = dst.has_vector_offset() && combine == Combine::OVERWRITE;
            self.issue(dma, Some(DmaExtension { combine, repeated_indices, ..extension }));
        }
        Ok(())
    }

    /// Each index fetches a row, whose runs become columns of partitions.
    fn gather_transpose(&mut self, dst: &View, src: &View, skip: bool) -> Result {
        let (last, element) = (src.dims.len() - 1, src.dtype.bytes());
        if src.dims[last].0 != 1 && src.dims[last].1 != 1 {
            return self.refuse("a dma_transpose with indices whose source's last dimension is not contiguous");
        }
        let runs = |view: &View| Ok((self.flat(view, &axes(1..last))?, Limits { loops: 1, run: 0, ..GENERATED }));
        for piece in pieces(&[runs(dst)?, runs(src)?]) {
            self.begin(Engine::Pool);
            let (rows, run) = (self.rows(src)?, src.dims[last].1 * element);
            let mut side = |view: &View, first: Loop, walk: &Walk| {
                self.generated_side(
                    view,
                    walk.start,
                    run,
                    &Vec::from_iter([first].into_iter().chain(walk.loops.iter().copied())),
                )
            };
            let sides = [side(dst, Loop { step: element as i64, ..rows }, &piece[0])?, side(src, rows, &piece[1])?];
            let dma = Dma {
                kind: DmaKind::GATHER_TRANSPOSE,
                src_type: src.dtype.code(),
                dst_type: src.dtype.code(),
                ..self.dma([dst, src], sides)
            };
            let (dma, extension) = self.with_indices(dma, [dst, src], skip)?;
            self.issue(dma, Some(extension));
        }
        Ok(())
    }
}

fn pieces(streams: &[(Walk, Limits)]) -> Vec<Vec<Walk>> {
    let mut all = Vec::new();
    walk::split(streams, |piece| all.push(piece.to_vec()));
    all
}
