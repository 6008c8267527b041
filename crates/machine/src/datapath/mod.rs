//! What a handler computes with: tiles, ports, groups of lanes, and the movers of transfers.

pub mod descriptor;
pub mod dma_arithmetic;
pub mod dma_kernels;
pub mod group;
pub mod index_list;
pub mod mover;
pub mod per_lane;
pub mod port;
pub mod record;
pub mod tile;
pub mod unit;
