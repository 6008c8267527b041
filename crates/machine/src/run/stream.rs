//! An engine's instructions, lowered when the program is loaded.
//!
//! Unrolled loops reuse their buffers, so half or more of a real stream's computations differ from an earlier one only
//! in their events. Those share one [`Operation`].

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;
use hadal_isa::{Engine, Events, Form, Overlap, Parts};

use crate::base::error::{Cause, ErrorKind, Site};
use crate::base::footprint::Footprint;
use crate::image::loaded::Image;
use crate::lower::events::check_events;
use crate::lower::kept::{Kept, Receipt};
use crate::lower::kernel::Kernel;
use crate::lower::lowering::{Lowering, Purpose};
use crate::lower::register_op::RegisterOp;
use crate::ops::dispatch::{Lowered, lower};
use crate::state::lanes::uses_lane_state;
use crate::state::on_chip::Span;

/// The most instructions that are remembered for their operations to be shared.
const REMEMBERED: usize = 1 << 15;

/// An instruction of a stream.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub events: Events,
    pub breakpoint: bool,
    /// Its position in [`Stream::operations`].
    pub operation: u32,
}

/// What an instruction does between its wait and its update.
pub(crate) struct Operation {
    pub kernel: Kernel,
    pub work: u64,
    /// Its operands depend on registers, so it is lowered again whenever it runs.
    pub late: bool,
    /// The memory and the state that it uses. Without this, an observer gets them by lowering it again.
    pub kept: Option<Receipt>,
    pub has_lane_state: bool,
    /// Its part of [`Stream::spans`], unless it is late.
    spans: Range<u32>,
    pub overlap: Overlap,
    /// Its body only computes in SBUF and PSUM, so a dry run leaves it out.
    pub computes: bool,
}

/// An engine's lowered instructions.
#[derive(Default)]
pub(crate) struct Stream {
    pub slots: Vec<Slot>,
    pub operations: Vec<Operation>,
    /// By position, up to the last of them, the instructions that are nothing but a [`RegisterOp`] body.
    pub register_ops: Vec<Option<RegisterOp>>,
    /// Where the operations touch SBUF and PSUM, each one's reads before its writes.
    spans: Vec<Span>,
    pub kept: Kept,
    pub refusals: Vec<(Site, Cause)>,
    pub work: u64,
    pub needs_data: bool,
}

impl Stream {
    /// Lowers a part of a stream, which can then be [appended](Self::append) to those before it.
    pub fn lower(image: &Image, core: usize, engine: Engine, part: Range<usize>) -> Self {
        let mut stream = Self { slots: Vec::with_capacity(part.len()), ..Self::default() };
        let (encoded, mut footprint) = (&image.stream(core, engine)[part.clone()], Footprint::default());
        // By a hash of its operation, the latest slot that can share that.
        let mut sharers: Vec<Option<u32>> = vec![None; (2 * part.len()).next_power_of_two().min(REMEMBERED)];
        let mask = sharers.len() - 1;
        for (position, parts) in encoded.iter().map(Parts).enumerate() {
            let sharer = &mut sharers[FixedState::default().hash_one(parts.operation()) as usize & mask];
            let twin = sharer.filter(|&other| Parts(&encoded[other as usize]).operation() == parts.operation());
            if let Some(twin) = twin.filter(|_| check_events(image.generation, parts.events()).is_ok()) {
                let Slot { operation, .. } = stream.slots[twin as usize];
                stream.work += stream.operations[operation as usize].work;
                stream.slots.push(Slot { events: parts.events(), breakpoint: parts.has_breakpoint(), operation });
            } else if stream.push(image, Site { core, engine, index: part.start + position }, &mut footprint) {
                *sharer = Some(position as u32);
            }
        }
        stream
    }

    /// Lowers one more instruction, and returns whether its operation would be the same at any place in the stream.
    fn push(&mut self, image: &Image, site: Site, footprint: &mut Footprint) -> bool {
        let mut cx = Lowering::new(image, site, Purpose::Load, footprint);
        let Lowered { events, kernel, form, has_breakpoint: breakpoint } = lower(&mut cx);
        let overlap = form.map_or(Overlap::Pipelined, Form::overlap);
        let is_refused = kernel.is_err();
        let computes = kernel.is_ok() && form.is_some_and(|form| form.timing().is_computation());
        let kernel = kernel.unwrap_or_else(|cause| {
            // Registers read as zero here, so only a gap is certain to be the instruction's own.
            if !cx.is_late() || cause.kind() == ErrorKind::Gap {
                self.refusals.push((site, cause.clone()));
            }
            Kernel::General(Box::new(move |_| Err(cause.clone())))
        });
        self.work += cx.work;
        self.needs_data |= cx.needs_data;
        let (work, late, register_op) = (cx.work, cx.is_late(), cx.register_op);
        let first = self.spans.len() as u32;
        let kept = if late || is_refused { None } else { self.kept.keep(footprint, site.core) };
        Span::add_all(if late { &[] } else { &footprint.accesses }, &mut self.spans);
        let (spans, has_lane_state) = (first..self.spans.len() as u32, uses_lane_state(&footprint.state));
        if register_op.is_some() && events == Events::default() && !breakpoint {
            self.register_ops.resize(self.slots.len(), None);
            self.register_ops.push(register_op);
        }
        self.slots.push(Slot { events, breakpoint, operation: self.operations.len() as u32 });
        self.operations.push(Operation { kernel, work, late, kept, has_lane_state, spans, overlap, computes });
        computes && !late && form.is_some_and(Form::has_events)
    }

    pub fn append(&mut self, mut next: Self) {
        if self.slots.is_empty() {
            return *self = next;
        }
        if !next.register_ops.is_empty() {
            self.register_ops.resize(self.slots.len(), None);
            self.register_ops.append(&mut next.register_ops);
        }
        let (operations, spans) = (self.operations.len() as u32, self.spans.len() as u32);
        let moved = self.kept.append(next.kept);
        self.slots.extend(next.slots.iter().map(|slot| Slot { operation: slot.operation + operations, ..*slot }));
        self.operations.extend(next.operations.into_iter().map(|it| Operation {
            spans: it.spans.start + spans..it.spans.end + spans,
            kept: it.kept.map(&moved),
            ..it
        }));
        self.spans.append(&mut next.spans);
        self.refusals.append(&mut next.refusals);
        (self.work, self.needs_data) = (self.work + next.work, self.needs_data || next.needs_data);
    }

    #[inline]
    pub fn spans_of(&self, operation: &Operation) -> &[Span] {
        &self.spans[operation.spans.start as usize..operation.spans.end as usize]
    }
}
