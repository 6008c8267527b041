//! `libnrt.so.1`: the Neuron runtime's C API, on Hadal.
//!
//! Handles are numbers that are never used twice, so a stale one is an error and not a crash. Every other pointer is
//! the caller's promise, as in any C library.
#![cfg(unix)]
#![allow(unsafe_code)]

#[macro_use]
mod boundary;

mod asynchronous;
mod collective;
mod communicator;
mod execute;
mod instance;
mod memory;
mod model;
mod runtime;
mod settings;
mod status;
mod tensor;
mod trace;
mod unit;
mod unmodelled;
