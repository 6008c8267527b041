//! Tests of the instruction table through its public interface.

mod round_trip;
