//! Each thread's working space.

use std::cell::RefCell;

use super::QUADRANTS;
use super::operand::{BLOCK, Planes};
use super::tree::Tree;
use crate::Row;

pub(super) struct Scratch {
    /// For each quadrant of rows.
    pub moving: Box<[Planes; QUADRANTS]>,
    /// For each quadrant of columns.
    pub trees: Box<[Tree; QUADRANTS]>,
    /// Likewise, results that cannot go straight to PSUM.
    pub staged: Box<[[Row; BLOCK]; QUADRANTS]>,
}

thread_local! {
    pub(super) static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch {
        moving: bytemuck::zeroed_box(),
        trees: bytemuck::zeroed_box(),
        staged: bytemuck::zeroed_box(),
    });
}
