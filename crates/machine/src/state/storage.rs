//! A run's memories. Bodies reach them through the executor, and so does all else, after the bodies before it.

use std::ops::Range;
use std::sync::Arc;

use hadal_executor::{Claim, Executor, Job, Memory as Pages, Threads};
use hadal_numerics::{Format, LANES, Row};
use hadal_tensors::Tensor;

use super::engines::Engines;
use super::hbm::{self, Allocation};
use super::layout::{self, Window};
use super::on_chip::{self, OnChip, Span};
use super::scratch;
use crate::base::error::{Error, Result};
use crate::base::options::{Fill, Options};
use crate::base::region::{Access, Memory, Region, Use};
use crate::base::sizes::QUADRANTS;
use crate::image::loaded::Image;

/// Tokens that are filed together.
const TOKENS: usize = 8;

pub(crate) struct Storage {
    pub executor: Executor<Engines>,
    on_chip: Vec<OnChip>,
    /// It is empty in a run that moves no data.
    hbm: Vec<Allocation>,
    fill: Fill,
}

impl Storage {
    /// Without inputs it has no HBM. `has_huge_pages` is asked for each core.
    pub fn new(
        image: &Image,
        inputs: Option<Vec<Tensor>>,
        options: &Options,
        threads: Arc<Threads>,
        has_huge_pages: impl Fn(usize) -> bool,
    ) -> Result<Self, Error> {
        let fill = if inputs.is_some() { options.fill()? } else { Fill::ZEROS };
        let (hbm, buffers) = inputs.map(|inputs| hbm::allocate(image, inputs, fill)).transpose()?.unwrap_or_default();
        let (geometry, seed) = (image.generation.geometry(), options.stochastic_rounding.unwrap_or(0));
        let (mut memories, mut on_chip) = (Vec::new(), Vec::new());
        for core in 0..image.cores.len() {
            memories.push(on_chip::pages(geometry, has_huge_pages(core))?);
            memories.push(on_chip::psum_state(core, seed, fill));
            memories.push(Pages::tokens().claimed_by(TOKENS));
            on_chip.push(OnChip::new(geometry)?);
        }
        memories.extend(buffers);
        Ok(Self { executor: Executor::new(threads, memories, Engines::new(image, options, fill)), on_chip, hbm, fill })
    }

    /// What the bodies share, after all have ended.
    pub fn settled(&mut self) -> &Engines {
        self.executor.settle();
        self.executor.context()
    }

    /// Gives a span its garbage where it is new. This must come before any use of it, and reads before writes.
    #[inline]
    pub fn prepare_span(&mut self, span: Span, stream: usize) {
        if self.fill == Fill::ZEROS {
            return;
        }
        for window in self.on_chip[span.window.core()].touch(span) {
            let (part, garbage) = (window.write(), Row::splat(self.fill.0));
            let work = (window.bytes().len() / Row::WORD * window.quadrants.count_ones() as usize) as u64;
            let job = Job { claims: &[part], work, stream, is_prelude: true, ..Job::default() };
            self.executor.submit(job, move |_, _, mut lease| {
                let ([quadrants], _) = lease.split([part]);
                quadrants.into_iter().for_each(|rows| on_chip::items(rows).fill(garbage));
            });
        }
    }

    /// Likewise for an access to any memory. It fails if there is no room to copy an input that is to be written.
    pub fn prepare(&mut self, access: &Access, stream: usize) -> Result<()> {
        let Memory::Hbm(buffer) = access.region.memory else {
            Span::of(access).into_iter().for_each(|span| self.prepare_span(span, stream));
            return Ok(());
        };
        if access.usage != Use::Read {
            self.own(buffer)?;
        }
        self.fill_hbm(buffer, access, stream);
        Ok(())
    }

    /// Makes a buffer one that can be written.
    pub fn own(&mut self, buffer: usize) -> Result<()> {
        let (memory, allocation) = (layout::hbm(self.on_chip.len(), buffer), &mut self.hbm[buffer]);
        if allocation.is_shared {
            let pages = &mut self.executor.memories_mut()[memory as usize];
            let mut tensor = hbm::take_tensor(pages);
            let copied = tensor.as_bytes_mut().map(drop);
            allocation.is_shared = copied.is_err();
            *pages = hbm::pages(tensor, allocation.is_shared);
            copied.map_err(|error| cause!(Input, "{error}"))?;
        }
        allocation.is_written = true;
        Ok(())
    }

    fn fill_hbm(&mut self, buffer: usize, access: &Access, stream: usize) {
        let (new, fill) = (self.hbm[buffer].touch(access), self.fill);
        let Some(all) = new.iter().cloned().reduce(|all, it| all.start.min(it.start)..all.end.max(it.end)) else {
            return;
        };
        let part = Claim::write(layout::hbm(self.on_chip.len(), buffer), 1, all);
        let work = new.iter().map(|bytes| bytes.len() / size_of::<Row>()).sum::<usize>() as u64;
        let job = Job { claims: &[part], work, stream, is_prelude: true, ..Job::default() };
        self.executor.submit(job, move |_, _, mut lease| {
            for Range { start, end } in new {
                hbm::fill_bytes(lease.get_mut(Claim { start, end, ..part }), fill);
            }
        });
    }

    /// Shows the rows of a window by quadrant.
    pub fn look<R>(&mut self, window: Window, show: impl FnOnce([&[Row]; QUADRANTS]) -> R) -> R {
        self.prepare_span(Span::within(window, Use::Read), 0);
        self.executor.now(&[window.read()], |_, _, lease| show(lease.reader().planes(window.read())))
    }

    /// The claim on a region's bytes, and the offset in a partition or a buffer at which that starts.
    fn claim(&self, access: &Access) -> (Claim, usize) {
        match (access.region.memory, Span::of(access)) {
            (Memory::Hbm(buffer), _) => {
                let (Range { start, end }, writes) = (access.region.extent(), access.usage != Use::Read);
                let claim = Claim::read(layout::hbm(self.on_chip.len(), buffer), 1, start as usize..end as usize);
                (Claim { writes, ..claim }, claim.start)
            }
            (_, span) => span.map(|span| (span.claim(), span.window.start as usize)).expect("it is on the chip"),
        }
    }

    /// Copies a region that lies inside its memory, partition by partition, in the order of its walk.
    pub fn read(&mut self, region: &Region, bytes: &mut [u8]) {
        let access = Access { usage: Use::Read, region: *region, format: Format::U8 };
        self.prepare(&access, 0).expect("only a write can fail");
        let ((part, base), mut runs) = (self.claim(&access), bytes.chunks_mut(region.run.max(1) as usize));
        self.executor.now(&[part], |_, _, lease| {
            for partition in region.lanes() {
                let part = part.in_plane(partition / LANES);
                for (start, run) in region.runs().map(|start| start as usize - base).zip(&mut runs) {
                    if let Memory::Hbm(_) = region.memory {
                        run.copy_from_slice(&lease.get(part)[start..][..run.len()]);
                    } else {
                        let rows = lease.get(part);
                        (start..).zip(run).for_each(|(at, byte)| *byte = on_chip::byte(rows, partition % LANES, at));
                    }
                }
            }
        });
    }

    /// Overwrites such a region with bytes in that order.
    pub fn write(&mut self, region: &Region, bytes: &[u8]) -> Result<()> {
        let access = Access { usage: Use::Write, region: *region, format: Format::U8 };
        self.prepare(&access, 0)?;
        let ((part, base), mut runs) = (self.claim(&access), bytes.chunks(region.run.max(1) as usize));
        self.executor.now(&[part], |_, _, mut lease| {
            for partition in region.lanes() {
                let part = part.in_plane(partition / LANES);
                for (start, run) in region.runs().map(|start| start as usize - base).zip(&mut runs) {
                    if let Memory::Hbm(_) = region.memory {
                        lease.get_mut(part)[start..][..run.len()].copy_from_slice(run);
                    } else {
                        let rows = lease.get_mut(part);
                        (start..).zip(run).for_each(|(at, &byte)| on_chip::set_byte(rows, partition % LANES, at, byte));
                    }
                }
            }
        });
        Ok(())
    }

    pub fn is_written(&self, buffer: usize) -> bool {
        self.hbm.get(buffer).is_some_and(|allocation| allocation.is_written)
    }

    /// Takes the first buffers, which are the outputs.
    pub fn take_outputs(&mut self, count: usize) -> Vec<Tensor> {
        let (first, count) = (layout::hbm(self.on_chip.len(), 0) as usize, count.min(self.hbm.len()));
        for buffer in 0..count {
            let region = Region::contiguous(Memory::Hbm(buffer), 1, 0, self.hbm[buffer].size as u64);
            self.fill_hbm(buffer, &Access { usage: Use::Read, region, format: Format::U8 }, buffer);
        }
        self.executor.memories_mut()[first..][..count].iter_mut().map(hbm::take_tensor).collect()
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        scratch::release();
    }
}
