//! Copy, Cast and Memset.

use hadal_isa::layout::{Memset, Unary};
use hadal_numerics::Row;

use super::operands::{holds, input, output, paired, same_type};
use crate::base::error::Result;
use crate::lower::kernel::{Kernel, grouped};
use crate::lower::lowering::Lowering;

pub(crate) fn copy(cx: &mut Lowering, op: &Unary) -> Result<Kernel> {
    same_type(op.src_type, op.dst_type)?;
    let src = input(cx, &op.src, op.src_type, op.lanes)?.bits();
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?.bits();
    paired(&[&src], &dst)?;
    modelled!(!op.masked, "a copy under the lane mask");
    let (src, dst) = src.as_words().zip(dst.as_words()).unwrap_or((src, dst));
    grouped(op.lanes, move |group| group.copy(&src, &dst))
}

pub(crate) fn cast(cx: &mut Lowering, op: &Unary) -> Result<Kernel> {
    let src = input(cx, &op.src, op.src_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    paired(&[&src], &dst)?;
    modelled!(!op.masked, "a cast under the lane mask");
    grouped(op.lanes, move |group| group.copy(&src, &dst))
}

pub(crate) fn memset(cx: &mut Lowering, op: &Memset) -> Result<Kernel> {
    let dst = output(cx, &op.dst, op.dtype, op.lanes)?.bits();
    holds(&dst, op.count as usize, "the destination")?;
    let element = u32::MAX >> (32 - dst.format.bits());
    let word = (op.value & element) * (u32::MAX / element);
    let dst = dst.as_words().unwrap_or(dst);
    grouped(op.lanes, move |group| group.map([], &dst, |_, [], results| results.fill(Row::splat(word))))
}
