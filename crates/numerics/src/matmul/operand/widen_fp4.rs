//! Quads of 4-bit floats, which are widened by looking their codes up.

use super::Planes;
use crate::matmul::{Elements, QUAD};
use crate::minifloat::Minifloat;
use crate::vector::{Kernel, Vector, dispatch};
use crate::{Row, Simd, convert};

/// Fills the first rows of a plane for each value of a quad.
pub(crate) fn widen(simd: Simd, from: Elements, planes: &mut Planes) {
    let count = from.offsets.len();
    convert::load_bits(simd, 2, from.memory, from.offsets, &mut planes[0][..count]);
    dispatch(simd, WidenFp4 { planes, count });
}

/// The quads are in the first plane.
struct WidenFp4<'a> {
    planes: &'a mut Planes,
    count: usize,
}

impl Kernel for WidenFp4<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let table = Row::from_fn(|code| Minifloat::E2M1.widen(code as u32));
        for element in 0..self.count {
            let mut quads = self.planes[0][element];
            for plane in &mut self.planes[..QUAD] {
                let values: &mut [V; PARTS] = bytemuck::cast_mut(&mut plane[element]);
                for (value, codes) in values.iter_mut().zip(V::parts::<PARTS>(&quads)) {
                    *value = codes.pick(&table);
                }
                quads.0.iter_mut().for_each(|quad| *quad >>= 4);
            }
        }
    }
}
