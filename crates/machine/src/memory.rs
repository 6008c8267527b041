//! SBUF and PSUM, stored lane-major: a [`Row`] holds the same word of the 32 partitions of a quadrant.

use hadal_isa::{Geometry, Space};
use hadal_numerics::{LANES, Row};
use memmap2::MmapMut;

use crate::Error;

pub(crate) const QUADRANTS: usize = 4;
pub(crate) const PARTITIONS: u8 = (QUADRANTS * LANES) as u8;
/// Rows between quadrants, so that the same offset of each falls in another set of the host's caches.
const STAGGER: usize = 9;

/// The two memories of a core. Their pages are zero, and cost nothing until they are touched.
pub(crate) struct OnChip {
    pages: MmapMut,
    sbuf_rows: usize,
    psum_rows: usize,
}

/// The quadrants of both memories, to borrow apart.
pub(crate) struct Quadrants<'a> {
    pub sbuf: [&'a mut [Row]; QUADRANTS],
    pub psum: [&'a mut [Row]; QUADRANTS],
}

impl OnChip {
    /// Huge pages make a long run faster and a short one slower.
    pub fn new(geometry: &Geometry, huge_pages: bool) -> Result<Self, Error> {
        let [sbuf_rows, psum_rows] = [geometry.sbuf_bytes, geometry.psum_bytes].map(|bytes| bytes as usize / Row::WORD);
        let pages = MmapMut::map_anon(QUADRANTS * (sbuf_rows + psum_rows + STAGGER) * size_of::<Row>())
            .map_err(|_| Error::input("there is not enough memory for SBUF and PSUM"))?;
        if huge_pages {
            #[cfg(target_os = "linux")]
            let _ = pages.advise(memmap2::Advice::HugePage);
        }
        Ok(Self { pages, sbuf_rows, psum_rows })
    }

    fn stride(&self) -> usize {
        self.psum_rows + self.sbuf_rows + STAGGER
    }

    fn rows_of(&self, space: Space, quadrant: usize) -> std::ops::Range<usize> {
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

    pub fn byte(&self, space: Space, partition: usize, offset: usize) -> u8 {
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
