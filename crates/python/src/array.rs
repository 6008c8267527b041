//! Arrays in and out, without copies.
#![allow(unsafe_code)]

use hadal_tensors::{Bytes, Element, Format, Layout, Tensor, TensorSpec};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::bad_input;

/// A C-ordered array: its bytes, its type's name and code in NumPy, and its shape.
#[derive(FromPyObject)]
pub struct Given(PyBuffer<u8>, String, String, Vec<usize>);

struct Borrowed(PyBuffer<u8>);

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous, and Python keeps it in place until it is released.
            length => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), length) },
        }
    }
}

impl Given {
    pub fn into_tensor(self, spec: &TensorSpec) -> PyResult<Tensor> {
        let Self(buffer, name, code, shape) = self;
        if !buffer.is_c_contiguous() {
            return Err(bad_input(format_args!("`{}` is not contiguous", spec.name)));
        }
        let mut layout = match Format::from_name(&name) {
            Some(format) => Layout::new(Element::Chip(format), shape),
            None if name.starts_with("float8") || name.ends_with("int4") => {
                return Err(bad_input(format_args!("`{}` has the type {name}, which the chip lacks", spec.name)));
            }
            None => Layout::numpy(&code, shape).map_err(|why| bad_input(format_args!("`{}`: {why}", spec.name)))?,
        };
        layout.big_endian = code.starts_with('>');
        Tensor::from_array(spec.clone(), &layout, Bytes::from_owner(Borrowed(buffer))).map_err(bad_input)
    }
}

/// An output's bytes, which NumPy takes over through its array interface.
#[pyclass]
pub struct Output(pub Tensor);

#[pymethods]
impl Output {
    #[getter]
    fn __array_interface__<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (bytes, interface) = (self.0.as_bytes_mut().map_err(bad_input)?, PyDict::new(py));
        interface.set_item("data", (bytes.as_mut_ptr() as usize, false))?;
        interface.set_item("shape", (bytes.len(),))?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("version", 3)?;
        Ok(interface)
    }
}
