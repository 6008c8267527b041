//! An open NeuronCore: runs compiled Trainium programs on a CPU.
