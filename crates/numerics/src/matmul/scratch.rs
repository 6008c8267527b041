//! Each thread's working space.

use std::cell::RefCell;

use bytemuck::Zeroable;

use crate::Row;
use crate::matmul::QUADRANTS;
use crate::matmul::kernel::block::GRID_BLOCK;
use crate::matmul::kernel::summation_tree::Tree;
use crate::matmul::operand::Planes;

/// A block's results in one quadrant of columns.
pub(crate) type Sums = [Row; GRID_BLOCK];

/// Where a block is widened and multiplied.
#[derive(Zeroable)]
pub(crate) struct Workspace {
    /// For each quadrant of rows.
    pub planes: [Planes; QUADRANTS],
    /// Quads and scale bytes, on their way there.
    pub codes: Planes,
    /// For each quadrant of columns.
    pub trees: [Tree; QUADRANTS],
    /// Likewise, sums of scaled values.
    pub sums: [Sums; QUADRANTS],
}

#[derive(Zeroable)]
pub(crate) struct Scratch {
    pub space: Workspace,
    /// For each quadrant of columns, results that cannot go straight to PSUM.
    pub staged: [Sums; QUADRANTS],
}

thread_local! {
    pub(crate) static SCRATCH: RefCell<Box<Scratch>> = RefCell::new(bytemuck::zeroed_box());
}
