//! Tensors as people save them: npy, npz and safetensors.
