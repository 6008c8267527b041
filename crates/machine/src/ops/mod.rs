//! The handlers, by engine, and their dispatch.

mod activation;
mod control;
pub mod dispatch;
mod dma;
mod pe;
mod vector;
