//! An engine's instructions, each lowered once when the program is loaded.

use std::ops::Range;

use hadal_isa::{Engine, Events, Form, Overlap};

use crate::base::error::{Cause, ErrorKind, Site};
use crate::base::footprint::Footprint;
use crate::image::loaded::Image;
use crate::lower::kept::{Kept, Receipt};
use crate::lower::kernel::Kernel;
use crate::lower::lowering::{Lowering, Purpose};
use crate::lower::register_op::RegisterOp;
use crate::ops::dispatch::{Lowered, lower};
use crate::state::lanes::uses_lane_state;
use crate::state::on_chip::Span;

/// A lowered instruction.
pub(crate) struct Slot {
    pub events: Events,
    pub kernel: Kernel,
    pub work: u64,
    /// Its operands depend on registers, so it is lowered again whenever it runs.
    pub late: bool,
    /// The memory and the state that it uses. Without this, an observer gets them by lowering it again.
    pub kept: Option<Receipt>,
    pub has_lane_state: bool,
    /// Its part of [`Stream::spans`], unless it is late.
    pub spans: Range<u32>,
    pub breakpoint: bool,
    pub overlap: Overlap,
    /// Its body only computes in SBUF and PSUM, so a dry run leaves it out.
    pub computes: bool,
}

/// An engine's lowered instructions.
#[derive(Default)]
pub(crate) struct Stream {
    pub slots: Vec<Slot>,
    /// By position, up to the last of them, the instructions that are nothing but a [`RegisterOp`] body.
    pub register_ops: Vec<Option<RegisterOp>>,
    /// Where the instructions touch SBUF and PSUM, each one's reads before its writes.
    pub spans: Vec<Span>,
    pub kept: Kept,
    pub refusals: Vec<(Site, Cause)>,
    pub work: u64,
    pub needs_data: bool,
}

impl Stream {
    /// Lowers a part of a stream, which can then be [appended](Self::append) to those before it.
    pub fn lower(image: &Image, core: usize, engine: Engine, part: Range<usize>) -> Self {
        let mut stream = Self { slots: Vec::with_capacity(part.len()), ..Self::default() };
        let mut footprint = Footprint::default();
        for index in part {
            let site = Site { core, engine, index };
            let mut cx = Lowering::new(image, site, Purpose::Load, &mut footprint);
            let Lowered { events, kernel, form, has_breakpoint: breakpoint } = lower(&mut cx);
            let overlap = form.map_or(Overlap::Pipelined, Form::overlap);
            let is_refused = kernel.is_err();
            let computes = kernel.is_ok() && form.is_some_and(|form| form.timing().is_computation());
            let kernel = kernel.unwrap_or_else(|cause| {
                // Registers read as zero here, so only a gap is certain to be the instruction's own.
                if !cx.is_late() || cause.kind() == ErrorKind::Gap {
                    stream.refusals.push((site, cause.clone()));
                }
                Kernel::General(Box::new(move |_| Err(cause.clone())))
            });
            stream.work += cx.work;
            stream.needs_data |= cx.needs_data;
            let (work, late, register_op) = (cx.work, cx.is_late(), cx.register_op);
            let first = stream.spans.len() as u32;
            let kept = if late || is_refused { None } else { stream.kept.keep(&footprint, core) };
            stream.spans.extend(Span::of_all(if late { &[] } else { &footprint.accesses }));
            let has_lane_state = uses_lane_state(&footprint.state);
            let spans = first..stream.spans.len() as u32;
            if register_op.is_some() && events == Events::default() && !breakpoint {
                stream.register_ops.resize(stream.slots.len(), None);
                stream.register_ops.push(register_op);
            }
            stream.slots.push(Slot {
                events,
                kernel,
                work,
                late,
                kept,
                has_lane_state,
                spans,
                breakpoint,
                overlap,
                computes,
            });
        }
        stream
    }

    pub fn append(&mut self, mut next: Self) {
        if self.slots.is_empty() {
            return *self = next;
        }
        if !next.register_ops.is_empty() {
            self.register_ops.resize(self.slots.len(), None);
            self.register_ops.append(&mut next.register_ops);
        }
        let (shift, moved) = (self.spans.len() as u32, self.kept.append(next.kept));
        let shifted = |slot: Slot| Slot {
            spans: slot.spans.start + shift..slot.spans.end + shift,
            kept: slot.kept.map(&moved),
            ..slot
        };
        self.slots.extend(next.slots.into_iter().map(shifted));
        self.spans.append(&mut next.spans);
        self.refusals.append(&mut next.refusals);
        (self.work, self.needs_data) = (self.work + next.work, self.needs_data || next.needs_data);
    }

    #[inline]
    pub fn spans_of(&self, slot: &Slot) -> &[Span] {
        &self.spans[slot.spans.start as usize..slot.spans.end as usize]
    }
}
