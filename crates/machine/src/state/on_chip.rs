//! SBUF and PSUM, stored lane-major: a [`Row`] holds the same word of the 32 partitions of a quadrant.

use bytemuck::Pod;
use hadal_executor::{Claim, Memory as Pages};
use hadal_isa::Geometry;
use hadal_numerics::matmul::{BANKS, PsumState};
use hadal_numerics::{LANES, Row};
use memmap2::MmapMut;

use super::layout::{BANK, PSUM_BYTES, Window, plane_bytes};
use super::unwritten::Touched;
use crate::base::error::{Error, Result};
use crate::base::options::Fill;
use crate::base::region::{Access, Memory, Use};
use crate::base::sizes::QUADRANTS;

/// The bytes of a partition that get their garbage together. In a quadrant they make a page of the host.
const BLOCK: usize = 128;

/// The rows of SBUF or PSUM within which an access lies.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub window: Window,
    pub writes: bool,
    /// The quadrants in which it overwrites all of them.
    overwritten: u8,
}

impl Span {
    /// `None` for an access to HBM. The access must lie inside its memory.
    pub fn of(access: &Access) -> Option<Self> {
        let Memory::OnChip { core, space } = access.region.memory else { return None };
        let (region, is_exact) = access.region.coalesced(u64::MAX);
        let with = |wanted: fn(u32) -> bool| {
            (0..QUADRANTS).fold(0, |set, it| set | u8::from(wanted((region.partitions >> (it * LANES)) as u32)) << it)
        };
        let bytes = region.start as u32..(region.start + region.run) as u32;
        let window = Window::new(core, space, with(|lanes| lanes != 0), bytes.clone());
        let overwrites = is_exact && access.usage == Use::Write && bytes == (window.start..window.end);
        let overwritten = if overwrites { with(|lanes| lanes == u32::MAX) } else { 0 };
        Some(Self { overwritten, ..Self::within(window, access.usage) })
    }

    /// For an access to any part of a window.
    pub fn within(window: Window, usage: Use) -> Self {
        Self { window, writes: usage != Use::Read, overwritten: 0 }
    }

    /// Lists those of an instruction's accesses, with the reads before the writes.
    pub fn add_all(accesses: &[Access], spans: &mut Vec<Self>) {
        for overwrites in [false, true] {
            for access in accesses.iter().filter(|access| (access.usage == Use::Write) == overwrites) {
                spans.extend(Self::of(access));
            }
        }
    }

    #[inline]
    pub fn claim(self) -> Claim {
        Claim { writes: self.writes, ..self.window.read() }
    }
}

/// Which parts of a core's two memories have been touched, by space.
pub(crate) struct OnChip([Touched<BLOCK>; 2]);

impl OnChip {
    pub fn new(geometry: &Geometry) -> Result<Self, Error> {
        Ok(Self([Touched::new(geometry.sbuf_bytes as usize)?, Touched::new(geometry.psum_bytes as usize)?]))
    }

    /// Notes that a span is touched, and lists what needs its garbage first.
    #[inline]
    pub fn touch(&mut self, Span { window, overwritten, .. }: Span) -> Vec<Window> {
        let mut new = Vec::<Window>::new();
        self.0[window.space as usize].claim(
            window.bytes(),
            window.quadrants,
            overwritten,
            |bytes, quadrants| match new.last_mut() {
                Some(last) if (last.quadrants, last.bytes().end) == (quadrants, bytes.start) => {
                    last.end = bytes.end as u32
                }
                _ => new.push(window.with(quadrants, bytes)),
            },
        );
        new
    }
}

/// The pages of a core's memories, which cost nothing until they are touched. Huge ones make a long run faster and a
/// short one slower.
pub(crate) fn pages(geometry: &Geometry, huge: bool) -> Result<Pages, Error> {
    let pages = MmapMut::map_anon(QUADRANTS * plane_bytes(geometry))
        .map_err(|_| Error::input("there is not enough memory for SBUF and PSUM"))?;
    if huge {
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
    }
    Ok(Pages::writable(pages, |pages| pages).in_planes().claimed_by(BANK))
}

/// PSUM's marks and generators.
pub(crate) fn psum_state(core: usize, seed: u64, fill: Fill) -> Pages {
    let [marks, generators] = [Window::marks, Window::generators].map(|part| part(Window::all_of_psum(core)));
    let mut rows = vec![Row::ZERO; QUADRANTS * generators.end / size_of::<Row>()];
    for (quadrant, plane) in bytemuck::cast_slice_mut(&mut rows).chunks_mut(generators.end).enumerate() {
        // Streams that the other engines' generators do not reach.
        let seeded = PsumState::generators(seed, ((1 << 16) + core * QUADRANTS + quadrant) as u32);
        plane[generators.start..generators.end].copy_from_slice(bytemuck::bytes_of(&seeded));
        if fill != Fill::ZEROS {
            PsumState { marks: &mut plane[marks.start..marks.end], generators: &mut [] }
                .mark(0..PSUM_BYTES as usize, true);
        }
    }
    Pages::writable(rows, |rows| bytemuck::cast_slice_mut(rows)).in_planes().claimed_by(marks.end / BANKS)
}

/// One plane of a lease that was split, as rows or the like. An empty one need not be aligned.
#[inline]
pub(crate) fn items<T: Pod>(plane: &mut [u8]) -> &mut [T] {
    if plane.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(plane) }
}

#[inline]
pub(crate) fn byte(rows: &[Row], lane: usize, offset: usize) -> u8 {
    rows[offset / Row::WORD].0[lane].to_le_bytes()[offset % Row::WORD]
}

#[inline]
pub(crate) fn set_byte(rows: &mut [Row], lane: usize, offset: usize, byte: u8) {
    let (word, shift) = (&mut rows[offset / Row::WORD].0[lane], offset % Row::WORD * 8);
    *word = *word & !(0xff << shift) | u32::from(byte) << shift;
}
