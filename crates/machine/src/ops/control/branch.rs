//! Branches, calls and returns.

use hadal_isa::layout::{CompareBranch, FunctionCall};
use hadal_isa::{Condition, Dtype, Instruction, TargetMode};
use hadal_numerics::alu::FloatOp;

use super::barrier::TokenPass;
use super::float;
use crate::base::error::Result;
use crate::datapath::unit::{Flow, Unit};
use crate::lower::kernel::{Kernel, flow};
use crate::lower::lowering::Lowering;
use crate::lower::register_op::{RegisterOp, Test};
use crate::lower::registers::{Source, address_of, read_pair, write_pair};

/// Where a branch goes.
#[derive(Clone, Copy)]
enum Target {
    Position(u32),
    /// The address in a pair of registers, plus a constant.
    Address([Source; 2], u64),
    /// The signed distance in a register, from the branch.
    Distance(Source),
}

impl Target {
    fn of(cx: &Lowering, op: &CompareBranch) -> Result<Self> {
        Ok(match op.target_mode {
            TargetMode::RELATIVE => {
                require!(op.target <= u32::MAX.into(), "the stream has no label {}", op.target);
                Self::Position(cx.outline().label(cx.site.index, op.target as u32)?)
            }
            TargetMode::ABSOLUTE => Self::Position(position_of(op.target, cx.stream().len())?),
            TargetMode::REGISTER => Self::Address(cx.readable_pair(op.target_registers)?, 0),
            TargetMode::REGISTER_OFFSET => Self::Address(cx.readable_pair(op.target_registers)?, op.target),
            TargetMode::RELATIVE_REGISTER => Self::Distance(cx.readable(op.target_registers[0])?),
            mode => return Err(cause!(IllegalInstruction, "a branch has no target mode {mode}")),
        })
    }

    fn jump(self, unit: &mut Unit) -> Result<Flow> {
        let (site, registers) = (unit.site, unit.registers());
        let address = match self {
            Self::Position(position) => return Ok(Flow::Jump(position)),
            Self::Address(pair, offset) => read_pair(pair, registers).wrapping_add(offset),
            Self::Distance(bytes) => address_of(site.index).wrapping_add_signed((bytes.read(registers) as i32).into()),
        };
        position_of(address, unit.shared.image.stream(site.core, site.engine).len()).map(Flow::Jump)
    }
}

fn position_of(address: u64, length: usize) -> Result<u32> {
    let (end, size) = (address_of(length), Instruction::SIZE as u64);
    ensure!(address <= end, OutOfBounds, "a jump to {address:#x}, but the stream ends at {end:#x}");
    require!(address.is_multiple_of(size), "a jump to {address:#x}, which is inside an instruction");
    Ok((address / size) as u32)
}

pub(crate) fn compare_and_branch(cx: &mut Lowering, op: &CompareBranch) -> Result<Kernel> {
    let (target, far) = (Target::of(cx, op)?, u64::from(u32::MAX));
    let (least, span, in_float) = match op.condition {
        Condition::ALWAYS if !op.by_register => (0, u64::MAX, None),
        Condition::LT => (-1 - far as i64, far, Some(FloatOp::Lt)),
        Condition::LE => (-(far as i64), far, Some(FloatOp::Le)),
        Condition::EQ => (0, 0, Some(FloatOp::Eq)),
        Condition::NE => (1, u64::MAX - 1, Some(FloatOp::Ne)),
        Condition::GE => (0, far, Some(FloatOp::Ge)),
        Condition::GT => (1, far, Some(FloatOp::Gt)),
        Condition(code) => {
            return Err(cause!(
                IllegalInstruction,
                "a branch has no condition {}",
                code + 8 * u8::from(op.by_register)
            ));
        }
    };
    let mut test = Test { a: Source::ZERO, b: Source::ZERO, least, span };
    if let Some(in_float) = in_float {
        let a = cx.readable(op.left)?;
        let b = if op.by_register { cx.readable(op.right)? } else { Source::constant(op.imm) };
        cx.format(op.dtype)?;
        [test.a, test.b] = match op.dtype {
            Dtype::U32 => [a, b],
            // With their signs flipped, signed words compare as unsigned ones.
            Dtype::I32 => [a.plus(1 << 31), b.plus(1 << 31)],
            Dtype::FP32 => return branch(target, move |unit| float::evaluate(unit, in_float, a, b) != 0),
            dtype => return Err(cause!(Gap, "a branch that compares in {dtype}")),
        };
    }
    match target {
        Target::Position(target) => cx.register_op(RegisterOp::Branch { test, target }),
        _ => branch(target, move |unit| test.holds(unit.registers())),
    }
}

fn branch(target: Target, is_taken: impl Fn(&mut Unit) -> bool + Send + Sync + 'static) -> Result<Kernel> {
    flow(move |unit| if is_taken(unit) { target.jump(unit) } else { Ok(Flow::Next) })
}

/// The loader moves a function's body out of the stream, so an engine that comes upon one goes round it.
pub(crate) fn skip_function(cx: &Lowering) -> Result<Kernel> {
    let end = cx.outline().function_at(cx.site.index).map_or(cx.site.index + 1, |function| function.span.end);
    flow(move |_| Ok(Flow::Jump(end as u32)))
}

pub(crate) fn call(cx: &Lowering, op: &FunctionCall) -> Result<Kernel> {
    modelled!(op.arguments == 0, "a function's argument table: how it rebinds variables is not public");
    let function = cx.outline().function_named(op.name)?;
    let link = cx.writable_pair(function.head.return_registers)?;
    let (entry, back) = (function.span.start as u32 + 1, address_of(cx.site.index + 1));
    flow(move |unit| {
        write_pair(link, unit.registers(), back);
        Ok(Flow::Jump(entry))
    })
}

pub(crate) fn function_return(cx: &mut Lowering) -> Result<Kernel> {
    let function = cx
        .outline()
        .function_at(cx.site.index)
        .ok_or_else(|| cause!(IllegalInstruction, "a return outside a function"))?;
    modelled!(!function.head.reset_semaphores, "a return that resets semaphores: which ones is not public");
    let [low, high] = function.head.return_registers;
    let link = [cx.readable(low)?, if low == high { Source::ZERO } else { cx.readable(high)? }];
    let barrier = TokenPass::new(cx);
    flow(move |unit| barrier.advance(unit).map_or_else(|| Target::Address(link, 0).jump(unit), Ok))
}
