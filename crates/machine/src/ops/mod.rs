//! The handlers, by engine, and their dispatch.

mod activation;
mod collective;
mod control;
pub mod dispatch;
mod dma;
mod pe;
mod vector;
