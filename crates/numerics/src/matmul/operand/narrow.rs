//! A copy of a few columns of weights as they lay in SBUF, so that they can take the moving operand's part.

use std::ops::Range;

use crate::matmul::{Cell, Elements, Operand, QUADRANTS, Reading};
use crate::{Format, Row};

/// The most columns that are quicker moving than standing.
pub(crate) const NARROW: usize = 16;

/// Elements in rows of their own.
#[derive(Default)]
struct Copied {
    memory: Vec<Row>,
    offsets: Vec<u32>,
}

impl Copied {
    fn set(&mut self, from: Elements) {
        self.memory.clear();
        self.offsets.clear();
        for &offset in from.offsets {
            self.offsets.push((self.memory.len() * Row::WORD) as u32 + offset % Row::WORD as u32);
            self.memory.push(from.memory[offset as usize / Row::WORD]);
        }
    }

    fn elements(&self) -> Elements<'_> {
        Elements { memory: &self.memory, offsets: &self.offsets }
    }
}

/// One panel's columns, or none if they are too many or of a kind that cannot move.
#[derive(Default)]
pub(crate) struct NarrowWeights {
    data: Copied,
    scales: Copied,
    /// The first lane of the scales, if they are quads.
    first_lane: Option<usize>,
}

impl NarrowWeights {
    #[inline]
    pub fn set(&mut self, weights: &Operand, quadrant: usize, elements: Range<usize>) {
        if elements.len() > NARROW || !weights.can_change_sides() {
            return self.data.offsets.clear();
        }
        self.data.set(weights.data[quadrant].some(elements.clone()));
        self.first_lane = weights.quads(quadrant, elements).map(|quads| {
            self.scales.set(quads.scales);
            quads.first_lane
        });
    }

    /// An operand of the copies in each quadrant of rows, unless they are empty.
    pub fn operand(quadrants: [&Self; QUADRANTS], rows: usize, format: Format) -> Option<Operand<'_>> {
        let (data, scales) = (quadrants.map(|it| it.data.elements()), quadrants.map(|it| it.scales.elements()));
        let cell = quadrants[0].first_lane.map_or(Cell::Single, |first_lane| Cell::Quad { scales, first_lane });
        (!data[0].offsets.is_empty()).then_some(Operand { data, rows, format, reading: Reading::Value, cell })
    }
}
