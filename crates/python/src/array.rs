//! Arrays in and out, without copies where that is safe.
#![allow(unsafe_code)]

use hadal_tensors::{Bytes, Element, Format, Layout, MxType, Tensor, TensorSpec};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::bad_input;

/// An array in C order, whose bytes stay as they are while the GIL is released.
#[derive(FromPyObject)]
pub struct Given(
    #[pyo3(from_py_with = steady_bytes)] Bytes,
    /// Its type's name in NumPy.
    String,
    /// Its type's code in NumPy.
    String,
    Vec<usize>,
);

/// Borrows a read-only buffer, and copies one that another thread could write.
fn steady_bytes(object: &Bound<PyAny>) -> PyResult<Bytes> {
    let buffer = PyBuffer::<u8>::get(object)?;
    if buffer.readonly() && buffer.is_c_contiguous() {
        return Ok(Bytes::from_owner(ReadOnly(buffer)));
    }
    let mut copy = Tensor::zeros(TensorSpec::new("a copy", Format::U8, [buffer.len_bytes()])).map_err(bad_input)?;
    buffer.copy_to_slice(object.py(), copy.as_bytes_mut().map_err(bad_input)?)?;
    Ok(copy.into_bytes())
}

struct ReadOnly(PyBuffer<u8>);

impl AsRef<[u8]> for ReadOnly {
    fn as_ref(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the buffer is contiguous and read-only, and Python keeps it in place until it is released.
            length => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), length) },
        }
    }
}

impl Given {
    pub fn tensor(&self, spec: &TensorSpec) -> Result<Tensor, String> {
        let (Self(bytes, name, code, _), mut shape) = (self, self.3.clone());
        let is_raw = code.contains('V') || name.starts_with("float8");
        let mut layout = match Element::from_name(name) {
            Some(element) => Layout::new(element, shape),
            None if name == "F4" => {
                shape.last_mut().into_iter().for_each(|pairs| *pairs *= 2);
                Layout::new(Element::F4, shape)
            }
            None if is_raw && !name.starts_with("void") => {
                return Err(format!("`{}` has the type {name}, which the chip lacks", spec.name));
            }
            None => Layout::numpy(code, shape).map_err(|why| format!("`{}`: {why}", spec.name))?,
        };
        layout.big_endian = code.starts_with('>');
        Tensor::from_array(spec.clone(), &layout, bytes.clone()).map_err(|why| why.to_string())
    }
}

/// A tensor's name, the name of the NumPy type that holds it, and its shape.
pub type Description = (String, &'static str, Vec<usize>);

pub fn describe(spec: &TensorSpec) -> Description {
    let dtype = match (spec.mx, spec.format) {
        (Some(MxType::E8m0), _) => spec.dtype(),
        (_, Format::Tf32) => Format::F32.name(),
        (_, format) => format.name(),
    };
    (spec.name.clone(), dtype, spec.shape.clone())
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
