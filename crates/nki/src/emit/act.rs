//! Activations.

use hadal_isa::layout::{Activate, Activate2, ReadAccumulator};
use hadal_isa::{AluOp, Dtype, Function, Op as Instruction};

use super::Emitter;
use crate::error::Result;
use crate::record::{Activation, Op, Operator, Scalar, View};

impl Activation {
    fn function(self) -> Function {
        use Activation::*;
        match self {
            Copy => Function::COPY,
            Square => Function::SQUARE,
            Sigmoid => Function::SIGMOID,
            Relu => Function::RELU,
            Prelu => Function::PARAMETRIC_RELU,
            Gelu => Function::GELU,
            GeluDx => Function::GELU_DERIVATIVE,
            GeluApprxTanh => Function::GELU_TANH,
            GeluApprxSigmoid => Function::GELU_SIGMOID,
            GeluApprxSigmoidDx => Function::GELU_SIGMOID_DERIVATIVE,
            Silu => Function::SILU,
            SiluDx => Function::SILU_DERIVATIVE,
            Tanh => Function::TANH,
            Softplus => Function::SOFTPLUS,
            Mish => Function::MISH,
            Erf => Function::ERF,
            ErfDx => Function::ERF_DERIVATIVE,
            Exp => Function::EXP,
            Log => Function::LN,
            Sin => Function::SIN,
            Arctan => Function::ARCTAN,
            Sqrt => Function::SQRT,
            Rsqrt => Function::RSQRT,
            Reciprocal => Function::RECIPROCAL,
            Sign => Function::SIGN,
            Abs => Function::ABS,
        }
    }
}

impl Emitter<'_> {
    pub(super) fn act(&mut self, op: &Op) -> Result {
        let reduce_res = match op {
            Op::Activation { dst, op, data, bias, scale, reduce_res, reduce_cmd } => {
                // Adding -0 changes nothing, not even the sign of a zero.
                let bias = bias.as_ref().unwrap_or(&Scalar::Number(-0.0));
                // The chip's `copy` ignores a bias in memory.
                let copies_with_bias = *op == Activation::Copy && matches!(bias, Scalar::Tile(_));
                let op = Activate {
                    function: if copies_with_bias { Function::IDENTITY } else { op.function() },
                    dst: self.pattern(dst)?,
                    src: self.pattern(data)?,
                    src_type: data.dtype.code(),
                    dst_type: dst.dtype.code(),
                    lanes: dst.lanes(),
                    scale: self.scalar(scale)?,
                    bias: self.scalar(bias)?,
                    bias_type: bias.code(),
                    accumulator: reduce_cmd.code(),
                    ..Activate::default()
                };
                self.push(Instruction::Activate(op));
                reduce_res
            }
            Op::Activate2 {
                dst,
                op,
                data,
                imm0,
                imm1,
                op0,
                op1,
                relu_param,
                reverse0,
                reverse1,
                reduce_op,
                reduce_res,
                reduce_cmd,
            } => {
                let tile = [imm0, imm1, relu_param].into_iter().find(|it| matches!(it, Scalar::Tile(_)));
                let op = Activate2 {
                    function: if *op == Activation::Copy { Function::IDENTITY } else { op.function() },
                    dst: self.pattern(dst)?,
                    src: self.pattern(data)?,
                    op0: op0.code(),
                    imm0: self.scalar(imm0)?,
                    op1: op1.code(),
                    imm1: self.scalar(imm1)?,
                    swap0: *reverse0,
                    swap1: *reverse1,
                    alpha: self.scalar(relu_param)?,
                    scalar_type: tile.map_or(Dtype::FP32, Scalar::code),
                    src_type: data.dtype.code(),
                    dst_type: dst.dtype.code(),
                    lanes: dst.lanes(),
                    accumulator: reduce_cmd.code(),
                    reduce: reduce_op.map_or(AluOp::ADD, Operator::code),
                };
                self.push(Instruction::Activate2(op));
                reduce_res
            }
            other => return self.misplaced(other),
        };
        self.read_accumulator(reduce_res, false, Instruction::ActivationReadAccumulator)
    }

    pub(super) fn read_accumulator(
        &mut self,
        dst: &Option<View>,
        negate: bool,
        read: fn(ReadAccumulator) -> Instruction,
    ) -> Result {
        let Some(dst) = dst else { return Ok(()) };
        let op =
            ReadAccumulator { dst: self.pattern(dst)?, dtype: dst.dtype.code(), lanes: dst.lanes(), negate, count: 1 };
        self.push(read(op));
        Ok(())
    }
}
