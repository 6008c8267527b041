//! Tests of the instruction table through its public interface.

mod collectives;
mod round_trip;
