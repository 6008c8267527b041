//! Branches, calls and returns.

use hadal_isa::layout::{CompareBranch, FunctionBegin, FunctionCall};
use hadal_isa::{Condition, Dtype, Instruction, TargetMode};
use hadal_neff::VariableKind;
use hadal_numerics::alu::FloatOp;

use super::barrier::TokenPass;
use super::float;
use crate::base::error::Result;
use crate::datapath::unit::{Flow, Unit};
use crate::lower::kernel::{Kernel, flow};
use crate::lower::lowering::Lowering;
use crate::lower::register_op::{RegisterOp, Test};
use crate::lower::registers::{ARGUMENT_TABLE, Source, address_of, read_pair, write_pair};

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

/// An argument table takes the place of the program's address table, for the function and for those that it calls.
pub(crate) fn call(cx: &Lowering, op: &FunctionCall) -> Result<Kernel> {
    let (table, is_nested) = (op.arguments, cx.outline().function_at(cx.site.index).is_some());
    if table != 0 {
        let variable = cx.core().variables.get(table as usize);
        let variable = variable.ok_or_else(|| cause!(IllegalInstruction, "there is no variable {table}"))?;
        let is_table = matches!(variable.kind, VariableKind::DgeTable(_));
        modelled!(is_table, "the argument table `{}`, which is no address table", variable.name);
        modelled!(!is_nested, "an argument table in a nested call: which table its return leaves is not public");
    }
    let function = cx.outline().function_named(op.name)?;
    let link = cx.writable_pair(function.head.return_registers)?;
    let (entry, back) = (function.span.start as u32 + 1, address_of(cx.site.index + 1));
    flow(move |unit| {
        write_pair(link, unit.registers(), back);
        if !is_nested {
            unit.registers()[usize::from(ARGUMENT_TABLE[0])] = table;
        }
        Ok(Flow::Jump(entry))
    })
}

pub(crate) fn function_return(cx: &mut Lowering) -> Result<Kernel> {
    let function = cx
        .outline()
        .function_at(cx.site.index)
        .ok_or_else(|| cause!(IllegalInstruction, "a return outside a function"))?;
    let FunctionBegin { name, reset_semaphores, return_registers: [low, high] } = function.head;
    let mut elsewhere = cx.core_image.outlines.iter().filter_map(|outline| outline.function_named(name).ok());
    let agree = elsewhere.all(|other| other.head.reset_semaphores == reset_semaphores);
    modelled!(agree, "a function that resets the semaphores on some engines only");
    let link = [cx.readable(low)?, if low == high { Source::ZERO } else { cx.readable(high)? }];
    let barrier = TokenPass::new(cx, reset_semaphores);
    flow(move |unit| barrier.advance(unit).map_or_else(|| Target::Address(link, 0).jump(unit), Ok))
}
