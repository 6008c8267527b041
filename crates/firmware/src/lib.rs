//! Carves, inspects and diffs the firmware of NeuronCore sequencers.
