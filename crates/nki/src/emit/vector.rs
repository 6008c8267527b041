//! The instructions of DVE, and those that it shares with POOL and ACT.

use hadal_isa::layout::*;
use hadal_isa::{AluOp, Dtype, Engine, Op as Instruction, ReduceSpan};
use hadal_numerics::Overflow;

use super::Emitter;
use super::operands::VALUE;
use crate::error::Result;
use crate::record::{Op, Operator, ReduceCmd, Scalar, Type, View};
use crate::walk::{Limits, Loop, Walk};

const QUADRANT: u8 = 32;
/// The entry of the lane mask that leaves a lane as it is.
const UNWRITTEN: u8 = 255;

/// The bits of a number in a type. An integer wraps, so that -1 sets every bit of an unsigned type.
fn bits(dtype: Type, number: f64) -> u32 {
    match dtype.code().is_integer() && number.fract() == 0.0 {
        true => number as i64 as u32 & u32::MAX >> (32 - 8 * dtype.bytes()),
        false => dtype.format().encode_f32(number as f32, Overflow::Infinity) as u32,
    }
}

/// The operation in exact integers, if there is one.
fn exact(op: AluOp, signed: bool) -> Option<AluOp> {
    let [int, uint] = match op {
        AluOp::ADD => [AluOp::INT_ADD; 2],
        AluOp::SUBTRACT => [AluOp::INT_SUBTRACT; 2],
        AluOp::MULTIPLY => [AluOp::INT_MULTIPLY; 2],
        AluOp::EQ => [AluOp::INT_EQ; 2],
        AluOp::NE => [AluOp::INT_NE; 2],
        AluOp::MAX => [AluOp::INT_MAX, AluOp::UINT_MAX],
        AluOp::MIN => [AluOp::INT_MIN, AluOp::UINT_MIN],
        AluOp::GT => [AluOp::INT_GT, AluOp::UINT_GT],
        AluOp::GE => [AluOp::INT_GE, AluOp::UINT_GE],
        AluOp::LE => [AluOp::INT_LE, AluOp::UINT_LE],
        AluOp::LT => [AluOp::INT_LT, AluOp::UINT_LT],
        _ => return None,
    };
    Some(if signed { int } else { uint })
}

impl Emitter<'_> {
    pub(super) fn vector(&mut self, op: &Op) -> Result {
        use Instruction as I;
        let instruction = match op {
            Op::TensorCopy { dst, src, .. } if dst.dtype.code() == src.dtype.code() => I::Copy(self.unary(dst, src)?),
            Op::TensorCopy { dst, src, .. } => I::Cast(self.unary(dst, src)?),
            Op::Reciprocal { dst, data } => I::Reciprocal(self.unary(dst, data)?),
            Op::Memset { dst, value, .. } => I::Memset(self.fill(dst, bits(dst.dtype, *value))?),
            Op::TensorTensor { dst, data1, data2, op, .. } => {
                let all_integers = [dst, data1, data2].iter().all(|view| view.dtype.code().is_integer());
                let is_signed = data1.dtype.code().is_signed() || data2.dtype.code().is_signed();
                let exact = exact(op.code(), is_signed).filter(|op| op.exists(self.settings.generation.capabilities()));
                let op = exact.filter(|_| all_integers && self.engine == Engine::Pool).unwrap_or(op.code());
                let form = if op.is_bitwise() { I::TensorTensorBitwise } else { I::TensorTensor };
                form(self.binary(op, dst, data1, data2)?)
            }
            Op::TensorScalar { dst, data, op0, operand0, reverse0, op1, operand1, reverse1, .. } => {
                let steps = self.steps(dst, data, (*op0, operand0), (*op1, operand1), ReduceCmd::Idle)?;
                let form = if steps.op0.is_bitwise() { I::TensorScalarBitwise } else { I::TensorScalar };
                form(TensorScalar { swap0: *reverse0, swap1: *reverse1, ..steps })
            }
            Op::ScalarTensorTensor { dst, data, op0, operand0, op1, operand1, reverse0, reverse1 } => {
                let fused = self.fused(dst, [data, operand1], operand0, [*op0, *op1], [*reverse0, *reverse1])?;
                if fused.op0.is_bitwise() { I::ScalarTensorTensorBitwise(fused) } else { I::ScalarTensorTensor(fused) }
            }
            Op::TensorTensorScan { dst, data0, data1, initial, op0, op1, reverse0, reverse1 } => {
                I::TensorTensorScan(self.fused(dst, [data0, data1], initial, [*op0, *op1], [*reverse0, *reverse1])?)
            }
            Op::TensorReduce { dst, op, data, axes, negate } => {
                let reduce = self.reduce(dst, op.code(), data, (*axes).into(), *negate)?;
                if reduce.op.is_bitwise() { I::TensorReduceBitwise(reduce) } else { I::TensorReduce(reduce) }
            }
            Op::TensorScalarCumulative { dst, src, op0, op1, imm0, imm1, reduce_cmd } => {
                I::TensorScalarCacheCumulative(self.steps(dst, src, (*op0, imm0), (*op1, imm1), *reduce_cmd)?)
            }
            Op::TensorCopyPredicated { dst, src: Scalar::Tile(src), predicate, .. } => {
                let form = if dst.dtype.code() == src.dtype.code() { I::CopyPredicated } else { I::CastPredicated };
                form(self.binary(AluOp::BYPASS, dst, predicate, src)?)
            }
            Op::TensorCopyPredicated { dst, src: Scalar::Number(number), predicate, reverse_pred } => {
                I::CopyPredicatedScalar(CopyPredicatedScalar {
                    dst: self.pattern(dst)?,
                    predicate: self.pattern(predicate)?,
                    scalar: hadal_isa::Scalar { source: 0, slot: bits(dst.dtype, *number) },
                    invert: *reverse_pred,
                    predicate_type: predicate.dtype.code(),
                    scalar_type: dst.dtype.code(),
                    dst_type: dst.dtype.code(),
                    lanes: dst.lanes(),
                })
            }
            Op::BnStats { dst, data } => {
                let Summary { dst, src, src_type, dst_type, lanes } = self.summary(dst, data)?;
                let (even_count, odd_count) = (data.width().div_ceil(2) as f32, (data.width() / 2) as f32);
                I::BatchNormStats2(BatchNormStats { dst, src, even_count, odd_count, src_type, dst_type, lanes })
            }
            Op::BnAggr { dst, data } => I::BatchNormAggregate(self.summary(dst, data)?),
            Op::QuantizeMx { dst, src, dst_scale } => I::QuantizeMx(QuantizeMx {
                dst: self.microscaled(dst, dst_scale, false)?,
                src: self.pattern(src)?,
                src_type: src.dtype.code(),
                dst_type: if dst.dtype == Type::Float8E5m2X4 { Dtype::E5M2 } else { Dtype::E4M3 },
                lanes: src.lanes(),
            }),
            Op::NcTranspose { dst, data, .. } => return self.transpose(dst, data),
            Op::NcStreamShuffle { dst, src, shuffle_mask } => return self.shuffle(dst, src, shuffle_mask),
            Op::TensorScalarReduce { .. }
            | Op::Exponential { .. }
            | Op::SelectReduce { .. }
            | Op::RangeSelect { .. } => {
                return self.accumulating(op);
            }
            Op::Max8 { .. } | Op::NcFindIndex8 { .. } | Op::NcMatchReplace8 { .. } => return self.search(op),
            Op::Dropout { .. }
            | Op::Rng { .. }
            | Op::Rand2 { .. }
            | Op::SetRngSeed { .. }
            | Op::RandSetState { .. }
            | Op::RandGetState { .. } => self.random(op)?,
            _ => return self.pool(op),
        };
        self.push(instruction);
        Ok(())
    }

    fn accumulating(&mut self, op: &Op) -> Result {
        let (instruction, reduce_res, negate) = match op {
            Op::TensorScalarReduce {
                dst,
                data,
                op0,
                operand0,
                reduce_op,
                reduce_res,
                reverse0,
                reduce_cmd,
                reduce_init,
                reduce_res_negate,
            } => {
                let steps = self.steps(dst, data, (*op0, operand0), (*reduce_op, reduce_init), *reduce_cmd)?;
                (
                    Instruction::TensorScalarCacheReduce(TensorScalar { swap0: *reverse0, ..steps }),
                    reduce_res,
                    *reduce_res_negate,
                )
            }
            Op::Exponential { dst, src, max_value, reduce_res, reduce_cmd, reduce_init } => {
                let steps =
                    self.steps(dst, src, (Operator::Bypass, max_value), (Operator::Bypass, reduce_init), *reduce_cmd)?;
                (Instruction::Exponential(steps), reduce_res, false)
            }
            Op::SelectReduce { dst, predicate, on_true, on_false, reduce_res, reduce_cmd, reverse_pred } => {
                let fused = self.fused(
                    dst,
                    [predicate, on_true],
                    on_false,
                    [Operator::Bypass, Operator::Maximum],
                    [*reverse_pred, false],
                )?;
                (
                    Instruction::SelectReduce(ScalarTensorTensor { accumulator: reduce_cmd.code(), ..fused }),
                    reduce_res,
                    false,
                )
            }
            Op::RangeSelect {
                dst,
                on_true_tile,
                comp_op0,
                comp_op1,
                bound0,
                bound1,
                reduce_cmd,
                reduce_res,
                range_start,
            } => {
                let select = RangeSelect {
                    dst: self.pattern(dst)?,
                    src: self.pattern(on_true_tile)?,
                    start: *range_start as f32,
                    compare0: comp_op0.code(),
                    bound0: self.scalar(bound0)?,
                    compare1: comp_op1.code(),
                    bound1: self.scalar(bound1)?,
                    src_type: on_true_tile.dtype.code(),
                    dst_type: dst.dtype.code(),
                    lanes: dst.lanes(),
                    accumulator: reduce_cmd.code(),
                    ..RangeSelect::default()
                };
                (Instruction::RangeSelect(select), reduce_res, false)
            }
            other => return self.misplaced(other),
        };
        self.push(instruction);
        self.read_accumulator(reduce_res, negate, Instruction::DveReadAccumulator)
    }

    /// The chip writes its eight values in rising order, and fills its eight slots from the last.
    fn search(&mut self, op: &Op) -> Result {
        let load = |src, vals: &View| {
            Instruction::MatchValueLoad(MatchValueLoad { src, dtype: vals.dtype.code(), lanes: vals.lanes() })
        };
        match op {
            Op::Max8 { dst, src } => {
                let op = Summary { dst: self.backwards(dst)?, ..self.summary(dst, src)? };
                self.push(Instruction::Max8(op));
            }
            Op::NcFindIndex8 { dst, data, vals } => {
                let (values, find) = (self.backwards(vals)?, self.summary(dst, data)?);
                self.push(load(values, vals));
                self.push(Instruction::FindIndex8(find));
            }
            Op::NcMatchReplace8 { dst, data, vals, imm, dst_idx } => {
                let (values, Unary { dst, src, src_type, dst_type, lanes, .. }) =
                    (self.pattern(vals)?, self.unary(dst, data)?);
                self.push(load(values, vals));
                self.push(Instruction::MatchReplace8(MatchReplace8 {
                    value: *imm as f32,
                    dst,
                    src,
                    src_type,
                    dst_type,
                    lanes,
                }));
                if let Some(positions) = dst_idx {
                    let op =
                        ReadIndices { dst: self.backwards(positions)?, dtype: positions.dtype.code(), lanes, count: 8 };
                    self.push(Instruction::ReadIndices(op));
                }
            }
            other => return self.misplaced(other),
        }
        Ok(())
    }

    fn random(&mut self, op: &Op) -> Result<Instruction> {
        Ok(match op {
            Op::Rng { dst, .. } => Instruction::Rng(self.fill(dst, 0)?),
            Op::Dropout { dst, data, prob } => Instruction::Dropout(Dropout {
                rate: self.scalar(prob)?,
                keep: false,
                rate_type: prob.code(),
                dst: self.pattern(dst)?,
                src: self.pattern(data)?,
                src_type: data.dtype.code(),
                dst_type: dst.dtype.code(),
                lanes: dst.lanes(),
            }),
            Op::Rand2 { dst, min, max } => {
                let (dtype, lanes, min, max) = (dst.dtype.code(), dst.lanes(), self.scalar(min)?, self.scalar(max)?);
                Instruction::Rand2(Rand2 { dst: self.pattern(dst)?, min, max, dtype, lanes, ..Rand2::default() })
            }
            Op::RandGetState { dst, .. } => Instruction::RandGetState(RandGetState {
                dst: self.pattern(dst)?,
                lanes: dst.lanes(),
                ..Default::default()
            }),
            Op::RandSetState { src_seeds, .. } => {
                Instruction::RandSetState(RandSetState { src: self.pattern(src_seeds)?, ..Default::default() })
            }
            Op::SetRngSeed { src_seeds } => {
                self.load(VALUE, src_seeds)?;
                Instruction::SetRngSeed(SetRngSeed { seed: VALUE.into(), source: 1 })
            }
            other => return Err(crate::error::Error::record(format_args!("{other:?} draws no numbers"))),
        })
    }

    fn load_mask(&mut self, entry: impl Fn(u8) -> u8) {
        self.push(Instruction::LoadMask(LoadMask { mask: std::array::from_fn(|lane| entry(lane as u8)) }));
    }

    fn transpose(&mut self, dst: &View, data: &View) -> Result {
        self.load_mask(|lane| if lane < dst.lanes() { lane } else { UNWRITTEN });
        let mut op = Unary { lanes: QUADRANT, masked: true, ..self.unary(dst, data)? };
        if data.width() < QUADRANT.into() {
            op.src.counts[0] = QUADRANT.into();
        }
        self.push(Instruction::StreamTranspose(op));
        Ok(())
    }

    /// The instruction works on whole quadrants, so a last one that the destination has only a part of gets its own mask.
    fn shuffle(&mut self, dst: &View, src: &View, mask: &[u8]) -> Result {
        let whole = dst.lanes() / QUADRANT * QUADRANT;
        for (first, lanes) in [(0, whole), (whole, dst.lanes() - whole)].into_iter().filter(|&(_, lanes)| lanes > 0) {
            self.load_mask(|lane| mask.get(usize::from(lane)).copied().filter(|_| lane < lanes).unwrap_or(UNWRITTEN));
            let [dst, src] = [dst, src].map(|view| View { partition: view.partition + first, ..view.clone() });
            let op = Unary { lanes: lanes.max(QUADRANT), ..self.unary(&dst, &src)? };
            self.push(Instruction::StreamShuffle(op));
        }
        Ok(())
    }

    pub(super) fn unary(&mut self, dst: &View, src: &View) -> Result<Unary> {
        let (src_type, dst_type, lanes) = (src.dtype.code(), dst.dtype.code(), dst.lanes());
        Ok(Unary { dst: self.pattern(dst)?, src: self.pattern(src)?, src_type, dst_type, lanes, masked: false })
    }

    fn summary(&mut self, dst: &View, src: &View) -> Result<Summary> {
        let (src_type, dst_type, lanes) = (src.dtype.code(), dst.dtype.code(), dst.lanes());
        Ok(Summary { dst: self.pattern(dst)?, src: self.pattern(src)?, src_type, dst_type, lanes })
    }

    fn fill(&mut self, dst: &View, value: u32) -> Result<Memset> {
        Ok(Memset {
            dst: self.pattern(dst)?,
            value,
            dtype: dst.dtype.code(),
            lanes: dst.lanes(),
            count: dst.width() as u32,
        })
    }

    fn binary(&mut self, op: AluOp, dst: &View, src0: &View, src1: &View) -> Result<TensorTensor> {
        let ([dst_type, src0_type, src1_type], lanes) = ([dst, src0, src1].map(|view| view.dtype.code()), dst.lanes());
        let (dst, src0, src1) = (self.pattern(dst)?, self.pattern(src0)?, self.pattern(src1)?);
        Ok(TensorTensor { op, dst, src0, src1, src0_type, src1_type, dst_type, lanes })
    }

    /// A scalar for an operator: a bitwise one takes a number as bits.
    fn scalar_for(&mut self, op: Operator, scalar: &Scalar, dtype: Type) -> Result<hadal_isa::Scalar> {
        match scalar {
            Scalar::Number(number) if op.code().is_bitwise() => {
                Ok(hadal_isa::Scalar { source: 0, slot: bits(dtype, *number) })
            }
            _ => self.scalar(scalar),
        }
    }

    fn steps(
        &mut self,
        dst: &View,
        src: &View,
        first: (Operator, &Scalar),
        second: (Operator, &Scalar),
        command: ReduceCmd,
    ) -> Result<TensorScalar> {
        Ok(TensorScalar {
            dst: self.pattern(dst)?,
            src: self.pattern(src)?,
            op0: first.0.code(),
            imm0: self.scalar_for(first.0, first.1, src.dtype)?,
            op1: second.0.code(),
            imm1: self.scalar_for(second.0, second.1, src.dtype)?,
            swap0: false,
            swap1: false,
            src_type: src.dtype.code(),
            dst_type: dst.dtype.code(),
            lanes: dst.lanes(),
            accumulator: command.code(),
        })
    }

    fn fused(
        &mut self,
        dst: &View,
        [src0, src1]: [&View; 2],
        scalar: &Scalar,
        [op0, op1]: [Operator; 2],
        [swap0, swap1]: [bool; 2],
    ) -> Result<ScalarTensorTensor> {
        Ok(ScalarTensorTensor {
            dst: self.pattern(dst)?,
            src0: self.pattern(src0)?,
            op0: op0.code(),
            scalar: self.scalar_for(op0, scalar, src0.dtype)?,
            op1: op1.code(),
            src1: self.pattern(src1)?,
            swap0,
            swap1,
            src0_type: src0.dtype.code(),
            src1_type: src1.dtype.code(),
            dst_type: dst.dtype.code(),
            scalar_type: scalar.code(),
            lanes: dst.lanes(),
            accumulator: ReduceCmd::Idle.code(),
        })
    }

    fn reduce(&mut self, dst: &View, op: AluOp, data: &View, axes: usize, negate: bool) -> Result<TensorReduce> {
        let (kept, reduced) = data.dims[1..].split_at((data.dims.len() - 1).saturating_sub(axes));
        let mut loops = Walk::of(data, reduced).factored(&Limits::pattern(4)).loops;
        if loops.is_empty() {
            loops.push(Loop { step: 0, count: 1 });
        }
        let span = ReduceSpan(ReduceSpan::X.0 + loops.len() as u8 - 1);
        loops.extend(Walk::of(data, kept).loops);
        let src = if data.is_indirect() { self.pattern(data)? } else { self.looped(data, data.offset as i64, &loops)? };
        let (src_type, dst_type, lanes) = (data.dtype.code(), dst.dtype.code(), dst.lanes());
        Ok(TensorReduce { op, span, dst: self.pattern(dst)?, src, src_type, dst_type, lanes, negate })
    }
}
