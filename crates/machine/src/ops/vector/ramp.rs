//! Iota and AffineSelect, which compute an integer from each element's lane and position.

use hadal_isa::layout::{AffineSelect, Iota};
use hadal_isa::{Pattern, RampTest};
use hadal_numerics::alu::Operand::{Each, InPlace, Same};
use hadal_numerics::alu::{Alu, IntegerOp, select};
use hadal_numerics::{Format, LANES, Row};

use super::operands::{holds, input, output, paired};
use crate::base::error::Result;
use crate::base::region::Use;
use crate::base::sizes::REGISTERS;
use crate::datapath::port::{BLOCK, Port};
use crate::datapath::tile::Walk;
use crate::datapath::unit::Errand;
use crate::lower::kernel::{Kernel, grouped, kernel};
use crate::lower::lowering::Lowering;

/// Yields `base + lane * multiplier + sum(index * step)`, in 32 bits.
fn values(ramp: &Pattern<4>, multiplier: i32, port: &Port) -> impl FnMut(&mut [Row]) + use<> {
    let (mut walk, simd) = (Walk::new(ramp.address, ramp.steps.map(i32::from), ramp.counts), port.simd);
    let lanes = Row::from_fn(|lane| multiplier.wrapping_mul((port.group * LANES + lane) as i32) as u32);
    move |rows| {
        let mut starts = [0; BLOCK];
        walk.fill(&mut starts[..rows.len()]);
        rows.iter_mut().zip(starts).for_each(|(row, start)| *row = Row::splat(start));
        Alu::Integer(IntegerOp::Add, 32).map(simd, InPlace, Same(&lanes), rows);
    }
}

pub(crate) fn iota(cx: &mut Lowering, op: &Iota) -> Result<Kernel> {
    let dst = output(cx, &op.dst, op.dtype, op.lanes)?;
    holds(&dst, op.ramp.elements() as usize, "the destination")?;
    // Only these two hold integers that fp32 does not.
    let (dst, Iota { ramp, multiplier, .. }) = (dst.bits_if(matches!(dst.format, Format::I32 | Format::U32)), *op);
    grouped(op.lanes, move |group| {
        let mut next = values(&ramp, multiplier, &group.port);
        group.map([], &dst, |_, [], results| {
            next(results);
            let words: &mut [u32] = bytemuck::cast_slice_mut(results);
            match dst.format {
                Format::I32 => {}
                Format::U32 => words.iter_mut().for_each(|word| *word = (*word as i32).max(0) as u32),
                _ => words.iter_mut().for_each(|word| *word = (*word as i32 as f32).to_bits()),
            }
        });
    })
}

/// Writes the data where the ramp passes the test against zero, and a register's fp32 value elsewhere.
pub(crate) fn affine_select(cx: &mut Lowering, op: &AffineSelect) -> Result<Kernel> {
    let test = match op.test {
        RampTest::GT => IntegerOp::Gt,
        RampTest::GE => IntegerOp::Ge,
        RampTest::EQ => IntegerOp::Eq,
        RampTest::NE => IntegerOp::Ne,
        other => return Err(cause!(IllegalInstruction, "{other} is not a test of a ramp")),
    };
    require!(usize::from(op.fill) < REGISTERS, "there is no register r{}", op.fill);
    cx.record.register(Use::Read, op.fill);
    let src = input(cx, &op.src, op.src_type, op.lanes)?.bits_if(op.src_type == op.dst_type);
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?.bits_if(src.raw);
    paired(&[&src], &dst)?;
    holds(&dst, op.ramp.elements() as usize, "the destination")?;
    let (AffineSelect { ramp, multiplier, fill, .. }, work) = (*op, cx.work);
    kernel(move |unit| {
        let (fill, overflow) = (unit.registers()[usize::from(fill)], unit.core_image().overflow());
        let fill = if dst.raw { dst.format.encode_f32(f32::from_bits(fill), overflow) as u32 } else { fill };
        unit.each_group(dst.lanes, Errand::of(work), move |group| {
            let (simd, mut next) = (group.port.simd, values(&ramp, multiplier, &group.port));
            group.map([&src], &dst, |_, [x], results| {
                next(results);
                Alu::Integer(test, 32).map(simd, InPlace, Same(&Row::ZERO), results);
                select(simd, InPlace, Each(x), Same(&Row::splat(fill)), results);
            });
            Ok(())
        })
    })
}
