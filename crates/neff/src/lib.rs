//! Reads and writes NEFF, the container of compiled Trainium programs.
