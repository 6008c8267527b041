//! What an assembly file may ask for at most.

/// Bytes in a file, and in its statements once every `.repeat` is unrolled.
pub const TEXT_BYTES: u64 = 1 << 30;
/// Statements once every `.repeat` is unrolled.
pub const STATEMENTS: u64 = 1 << 23;
/// Levels of nested `.repeat` and `.if`, and of brackets.
pub const NESTING: usize = 32;
/// Operands in one expression.
pub const OPERANDS: usize = 256;
/// Bytes of all the values that a file spells out or computes.
pub const VALUE_BYTES: u64 = 1 << 30;
/// Operations spent on computing those values.
pub const VALUE_STEPS: u64 = 1 << 31;
/// Variables, queues and static DMA descriptors together.
pub const DECLARATIONS: usize = 1 << 20;
