//! The kernels, each of which multiplies one block of moving elements by the weights and sums the products.

pub(super) mod block;
mod chain;
pub(super) mod f64_fallback;
pub(super) mod faint;
pub(super) mod macrokernel;
mod microkernel;
pub(super) mod multi_value;
pub(super) mod selection;
pub(super) mod summation_tree;
