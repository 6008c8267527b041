//! Number formats, activation tables and SIMD kernels of the Hadal emulator.
