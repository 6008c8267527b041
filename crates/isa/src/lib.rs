//! The NeuronCore instruction table: decoding, encoding, printing, parsing and rosters.
