//! Matmuls: a load of the stationary operand, which the chip reads backwards, and a stream of the moving one.

use hadal_isa::layout::{Ldweights, LdweightsMx, Matmul, MatmulMx};
use hadal_isa::{Dtype, Fp32Mode, Op as Instruction, Pattern, PerformanceMode};

use super::Emitter;
use crate::error::Result;
use crate::kernel::PsumFlags;
use crate::record::{Op, Tiling, Type, View};
use crate::walk::{Loop, Walk};

/// The masks of a tile's groups of 32 rows and of 32 columns.
fn groups(tiling: Option<Tiling>) -> [u8; 2] {
    let ((row, column), (rows, columns)) = tiling.unwrap_or(((0, 0), (128, 128)));
    [(row, rows), (column, columns)].map(|(first, count)| ((1 << (count / 32)) - 1) << (first / 32))
}

fn input_type(view: &View) -> Dtype {
    match view.dtype {
        Type::Tfloat32 => Dtype::FP32,
        Type::Float8E4m3fnX4 => Dtype::E4M3,
        Type::Float8E5m2X4 => Dtype::E5M2,
        Type::Float4E2m1fnX4 => Dtype::E2M1,
        other => other.code(),
    }
}

fn result_type(dst: &View) -> Dtype {
    if dst.dtype == Type::Bfloat16 { Dtype::BF16 } else { Dtype::NONE }
}

/// The parts of each operand that each pass multiplies. An operand of zeros and ones has no low part.
fn passes(stationary: Type, moving: Type, onezero: [bool; 2], transposes: bool) -> &'static [(Fp32Mode, Fp32Mode)] {
    const LOW: Fp32Mode = Fp32Mode::LOW;
    const HIGH: Fp32Mode = Fp32Mode::HIGH;
    const BOTH: Fp32Mode = Fp32Mode::LOW_HIGH;
    let has_low = |dtype, onezero: bool| dtype == Type::Float32 && !onezero;
    match (has_low(stationary, onezero[0]), has_low(moving, onezero[1])) {
        _ if !matches!(stationary, Type::Float32 | Type::Tfloat32) => &[(Fp32Mode::NONE, Fp32Mode::NONE)],
        _ if transposes => &[(LOW, BOTH)],
        (true, true) => &[(LOW, BOTH), (HIGH, BOTH)],
        (true, false) => &[(LOW, HIGH), (HIGH, HIGH)],
        (false, true) => &[(HIGH, BOTH)],
        (false, false) => &[(HIGH, HIGH)],
    }
}

impl Emitter<'_> {
    pub(super) fn pe(&mut self, op: &Op, flags: PsumFlags) -> Result {
        let PsumFlags { first, onto, last, zero_region } = flags;
        match op {
            Op::NcMatmul {
                dst,
                stationary,
                moving,
                is_stationary_onezero,
                is_moving_onezero,
                is_transpose,
                tiling,
                double_row,
                ..
            } => {
                let ([row_group, column_group], transpose) = (groups(*tiling), *is_transpose);
                let (rows, columns) = (stationary.lanes(), dst.lanes());
                let performance = if *double_row { PerformanceMode::DOUBLE_ROW } else { PerformanceMode::NONE };
                let (weights, src) = match *double_row {
                    true => (self.pairs(stationary, Walk::reversed)?, self.pairs(moving, Walk::clone)?),
                    false => (self.backwards(stationary)?, self.pattern(moving)?),
                };
                let (dst_type, dst) = (if transpose { Dtype::NONE } else { result_type(dst) }, self.pattern(dst)?);
                let passes =
                    passes(stationary.dtype, moving.dtype, [*is_stationary_onezero, *is_moving_onezero], transpose);
                for (pass, &(loaded, streamed)) in passes.iter().enumerate() {
                    let (src, dtype, fp32_mode, rest) = (src, input_type(stationary), loaded, Ldweights::default());
                    self.push(Instruction::Ldweights(Ldweights {
                        src: weights,
                        dtype,
                        rows,
                        columns,
                        fp32_mode,
                        transpose,
                        performance,
                        row_group,
                        column_group,
                        ..rest
                    }));
                    let (first, onto, last) = (first && pass == 0, onto && pass == 0, last && pass + 1 == passes.len());
                    let (dtype, fp32_mode, rest) = (input_type(moving), streamed, Matmul::default());
                    self.push(Instruction::Matmul(Matmul {
                        dst,
                        src,
                        dtype,
                        dst_type,
                        rows,
                        columns,
                        first,
                        last,
                        onto,
                        zero_region,
                        fp32_mode,
                        transpose,
                        performance,
                        row_group,
                        column_group,
                        ..rest
                    }));
                }
            }
            Op::NcMatmulMx { dst, stationary, moving, stationary_scale, moving_scale, tiling, .. } => {
                let ([row_group, column_group], rows, columns) = (groups(*tiling), stationary.lanes(), dst.lanes());
                let (src, dtype) = (self.microscaled(stationary, stationary_scale, true)?, input_type(stationary));
                self.push(Instruction::LdweightsMx(LdweightsMx { src, dtype, rows, columns, row_group, column_group }));
                let (src, dtype) = (self.microscaled(moving, moving_scale, false)?, input_type(moving));
                let (dst_type, dst) = (result_type(dst), self.pattern(dst)?);
                self.push(Instruction::MatmulMx(MatmulMx {
                    dst,
                    src,
                    dtype,
                    dst_type,
                    rows,
                    columns,
                    first,
                    last,
                    onto,
                    zero_region,
                    row_group,
                    column_group,
                }));
            }
            other => return self.misplaced(other),
        }
        Ok(())
    }

    /// A double-row operand, whose pair is its outermost loop.
    fn pairs(&mut self, view: &View, order: fn(&Walk) -> Walk) -> Result<Pattern<3>> {
        let mut walk = order(&Walk::of(view, &view.dims[2..]));
        walk.loops.push(Loop { step: view.dims[1].0 * view.dtype.bytes() as i64, count: 2 });
        self.looped(view, walk.start, &walk.loops)
    }
}
