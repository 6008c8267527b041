//! Each thread's working space.

use std::cell::RefCell;

use crate::Row;
use crate::matmul::QUADRANTS;
use crate::matmul::kernel::summation_tree::Tree;
use crate::matmul::operand::{PLANE_ROWS, Planes};

pub(crate) struct Scratch {
    /// For each quadrant of rows.
    pub moving: Box<[Planes; QUADRANTS]>,
    /// For each quadrant of columns.
    pub trees: Box<[Tree; QUADRANTS]>,
    /// Likewise, results that cannot go straight to PSUM.
    pub staged: Box<[[Row; PLANE_ROWS]; QUADRANTS]>,
}

thread_local! {
    pub(crate) static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch {
        moving: bytemuck::zeroed_box(),
        trees: bytemuck::zeroed_box(),
        staged: bytemuck::zeroed_box(),
    });
}
