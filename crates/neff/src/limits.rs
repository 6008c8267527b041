//! What a NEFF may hold at most. Each limit is far above real use.

/// Bytes in one member, such as a constant.
pub const MEMBER_BYTES: u64 = 64 << 30;
/// Bytes in one JSON member.
pub const JSON_BYTES: u64 = 1 << 30;
/// Bytes in all members together.
pub const TOTAL_BYTES: u64 = 256 << 30;
/// Members in one archive.
pub const MEMBERS: usize = 100_000;
/// Bytes in a member's name, or in that of a type.
pub const NAME_BYTES: usize = 1024;
/// Levels of nesting in a JSON member.
pub const JSON_DEPTH: usize = 128;
/// Physical cores.
pub const CORES: usize = 8;
/// Bytes in one variable, and the end of a scratch window.
pub const VARIABLE_BYTES: u64 = 256 << 30;
/// The offset of one side of a DMA descriptor, the bytes that it moves, and the distance that it spans.
pub const DESCRIPTOR_BYTES: u64 = 1 << 48;
/// Sources of one DMA descriptor.
pub const SOURCES: usize = 16;
/// Activation table sets of one core.
pub const ACTIVATION_SETS: usize = 256;
/// Axes of one tensor.
pub const AXES: usize = 64;
