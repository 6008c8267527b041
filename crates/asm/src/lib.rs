//! Assembly files, listings and editable folders for NeuronCore programs.
