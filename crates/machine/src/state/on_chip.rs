//! SBUF and PSUM, stored lane-major: a [`Row`] holds the same word of the 32 partitions of a quadrant.

use std::ops::Range;

use hadal_isa::{Geometry, Space};
use hadal_numerics::{LANES, Row};
use memmap2::MmapMut;

use super::unwritten::Touched;
use crate::base::error::{Error, Result};
use crate::base::options::Fill;
use crate::base::region::{Access, Memory, Use};
use crate::base::sizes::QUADRANTS;

/// Rows between quadrants, so that the same offset of each falls in another set of the host's caches.
const STAGGER: usize = 9;

/// The bytes of a partition that get their garbage together. In a quadrant they make a page of the host.
const BLOCK: usize = 128;

/// The bytes of SBUF or PSUM within which an access lies.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    space: Space,
    start: u32,
    end: u32,
    quadrants: u8,
    /// The quadrants in which it overwrites all of them.
    overwritten: u8,
}

impl Span {
    /// `None` for an access to HBM. The access must lie inside its memory.
    pub fn of(access: &Access) -> Option<Self> {
        let Memory::OnChip { space, .. } = access.region.memory else { return None };
        let (region, is_exact) = access.region.coalesced(u64::MAX);
        let with = |wanted: fn(u32) -> bool| {
            (0..QUADRANTS).fold(0, |set, it| set | u8::from(wanted((region.partitions >> (it * LANES)) as u32)) << it)
        };
        let overwritten = if is_exact && access.usage == Use::Write { with(|lanes| lanes == u32::MAX) } else { 0 };
        let (start, end) = (region.start as u32, (region.start + region.run) as u32);
        Some(Self { space, start, end, quadrants: with(|lanes| lanes != 0), overwritten })
    }
}

/// The two memories of a core. Their pages cost nothing until they are touched.
pub(crate) struct OnChip {
    pages: MmapMut,
    sbuf_rows: usize,
    psum_rows: usize,
    fill: Fill,
    /// By space.
    touched: [Touched<BLOCK>; 2],
}

/// The quadrants of both memories, to borrow apart.
pub(crate) struct Quadrants<'a> {
    pub sbuf: [&'a mut [Row]; QUADRANTS],
    pub psum: [&'a mut [Row]; QUADRANTS],
}

impl OnChip {
    /// Huge pages make a long run faster and a short one slower.
    pub fn new(geometry: &Geometry, fill: Fill, huge_pages: bool) -> Result<Self, Error> {
        let [sbuf_rows, psum_rows] = [geometry.sbuf_bytes, geometry.psum_bytes].map(|bytes| bytes as usize / Row::WORD);
        let pages = MmapMut::map_anon(QUADRANTS * (sbuf_rows + psum_rows + STAGGER) * size_of::<Row>())
            .map_err(|_| Error::input("there is not enough memory for SBUF and PSUM"))?;
        if huge_pages {
            #[cfg(target_os = "linux")]
            let _ = pages.advise(memmap2::Advice::HugePage);
        }
        let touched = [Touched::new(sbuf_rows * Row::WORD)?, Touched::new(psum_rows * Row::WORD)?];
        Ok(Self { pages, sbuf_rows, psum_rows, fill, touched })
    }

    /// Gives a span its garbage where it is new. This must come before any use of it, and reads before writes.
    #[inline]
    pub fn prepare(&mut self, Span { space, start, end, quadrants, overwritten }: Span) {
        if self.fill == Fill::ZEROS {
            return;
        }
        let (first, stride) = (self.rows_of(space, 0).start, self.stride());
        self.touched[space as usize].claim(start as usize..end as usize, quadrants, overwritten, |bytes, quadrants| {
            let rows: &mut [Row] = bytemuck::cast_slice_mut(&mut self.pages);
            for quadrant in (0..QUADRANTS).filter(|it| quadrants >> it & 1 != 0) {
                let block = &mut rows[first + quadrant * stride..][bytes.start / Row::WORD..bytes.end / Row::WORD];
                block.fill(Row::splat(self.fill.0));
            }
        });
    }

    /// As [`Self::prepare`], for an access that may yet be preceded by a read of the same bytes.
    pub fn prepare_whole(&mut self, access: &Access) {
        Span::of(access).into_iter().for_each(|span| self.prepare(Span { overwritten: 0, ..span }));
    }

    fn stride(&self) -> usize {
        self.psum_rows + self.sbuf_rows + STAGGER
    }

    fn rows_of(&self, space: Space, quadrant: usize) -> Range<usize> {
        let psum = quadrant * self.stride();
        let sbuf = psum + self.psum_rows;
        match space {
            Space::Psum => psum..sbuf,
            Space::Sbuf => sbuf..sbuf + self.sbuf_rows,
        }
    }

    pub fn quadrant(&self, space: Space, quadrant: usize) -> &[Row] {
        &bytemuck::cast_slice(&self.pages)[self.rows_of(space, quadrant)]
    }

    pub fn sbuf(&self) -> [&[Row]; QUADRANTS] {
        std::array::from_fn(|quadrant| self.quadrant(Space::Sbuf, quadrant))
    }

    pub fn quadrant_mut(&mut self, space: Space, quadrant: usize) -> &mut [Row] {
        let rows = self.rows_of(space, quadrant);
        &mut bytemuck::cast_slice_mut(&mut self.pages)[rows]
    }

    pub fn split(&mut self) -> Quadrants<'_> {
        let (mut quadrants, stride) = (Quadrants::none(), self.stride());
        for (quadrant, rows) in bytemuck::cast_slice_mut(&mut self.pages).chunks_exact_mut(stride).enumerate() {
            let (psum, sbuf) = rows.split_at_mut(self.psum_rows);
            (quadrants.psum[quadrant], quadrants.sbuf[quadrant]) = (psum, &mut sbuf[..self.sbuf_rows]);
        }
        quadrants
    }

    /// It needs no preparation.
    #[inline]
    pub fn byte(&self, space: Space, partition: usize, offset: usize) -> u8 {
        if self.fill != Fill::ZEROS && !self.touched[space as usize].has(partition / LANES, offset) {
            return self.fill.byte(offset);
        }
        self.quadrant(space, partition / LANES)[offset / Row::WORD].0[partition % LANES].to_le_bytes()
            [offset % Row::WORD]
    }

    pub fn set_byte(&mut self, space: Space, partition: usize, offset: usize, byte: u8) {
        let word = &mut self.quadrant_mut(space, partition / LANES)[offset / Row::WORD].0[partition % LANES];
        let shift = offset % Row::WORD * 8;
        *word = *word & !(0xff << shift) | u32::from(byte) << shift;
    }
}

impl<'a> Quadrants<'a> {
    pub fn none() -> Self {
        Self { sbuf: Default::default(), psum: Default::default() }
    }

    pub fn of(&self, space: Space) -> &[&'a mut [Row]; QUADRANTS] {
        match space {
            Space::Sbuf => &self.sbuf,
            Space::Psum => &self.psum,
        }
    }

    pub fn of_mut(&mut self, space: Space) -> &mut [&'a mut [Row]; QUADRANTS] {
        match space {
            Space::Sbuf => &mut self.sbuf,
            Space::Psum => &mut self.psum,
        }
    }
}
