//! The three instructions that apply a function. Each comes down to `f(x * scale + bias)`, and what follows it.

use hadal_isa::layout::{Activate, Activate2, ActivateQuantize};
use hadal_isa::{Accumulator, AluOp, Dtype, Function, Pattern, Scalar, ScalarForm};
use hadal_numerics::activation::{Operands, ValidRange};
use hadal_numerics::alu::{Alu, FloatOp};
use hadal_numerics::{LANES, LaneMask, Row, Simd, canonical};

use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::base::values::OutOfRange;
use crate::datapath::group::Group;
use crate::datapath::per_lane::PerLane;
use crate::datapath::tile::Tile;
use crate::datapath::unit::Errand;
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::lowering::Lowering;

const SIGN: u32 = 1 << 31;

/// How much longer a unit of work takes where the function is looked up.
const LOOKUP_SLOWNESS: u64 = 4;

pub(crate) fn activate(cx: &mut Lowering, op: &Activate) -> Result<Kernel> {
    let (src, dst) = tensors(cx, (&op.src, op.src_type), (&op.dst, op.dst_type), op.lanes)?;
    let scale = Term::new(cx, op.scale, Dtype::FP32, op.lanes)?;
    let bias = Term::new(cx, op.bias, op.bias_type, op.lanes)?;
    let alpha = alpha(cx, op.function, op.alpha, Dtype::FP32, op.lanes)?;
    let fold = Fold::new(op.accumulator, AluOp::ADD)?;
    Activation { function: op.function, src, dst, scale, bias, alpha, fold, quantize: None }.lower(cx)
}

pub(crate) fn activate2(cx: &mut Lowering, op: &Activate2) -> Result<Kernel> {
    let (src, dst) = tensors(cx, (&op.src, op.src_type), (&op.dst, op.dst_type), op.lanes)?;
    let mut term = |scalar| Term::new(cx, scalar, op.scalar_type, op.lanes);
    let (scale, last, swapped, addend) = match (op.op0, op.op1) {
        (AluOp::MULTIPLY, AluOp::BYPASS | AluOp::ADD | AluOp::SUBTRACT) => (term(op.imm0)?, op.op1, op.swap1, op.imm1),
        (AluOp::BYPASS | AluOp::ADD | AluOp::SUBTRACT, AluOp::BYPASS) => (Term::inline(1.0), op.op0, op.swap0, op.imm0),
        (op0, op1) => return Err(cause!(IllegalInstruction, "Activate2 cannot do {op0} and then {op1}")),
    };
    let swaps_bypass = op.op0 == AluOp::BYPASS && op.swap0 || op.op1 == AluOp::BYPASS && op.swap1;
    modelled!(!swaps_bypass, "Activate2 with the operands of a bypass exchanged");
    let (scale, bias) = match (last, swapped) {
        // The one addend that leaves every product as it is.
        (AluOp::BYPASS, _) => (scale, Term::inline(-0.0)),
        (AluOp::SUBTRACT, false) => (scale, term(addend)?.negated()),
        (AluOp::SUBTRACT, true) => (scale.negated(), term(addend)?),
        _ => (scale, term(addend)?),
    };
    let alpha = alpha(cx, op.function, op.alpha, op.scalar_type, op.lanes)?;
    let fold = Fold::new(op.accumulator, op.reduce)?;
    Activation { function: op.function, src, dst, scale, bias, alpha, fold, quantize: None }.lower(cx)
}

pub(crate) fn quantize(cx: &mut Lowering, op: &ActivateQuantize) -> Result<Kernel> {
    modelled!(op.function != Function::PARAMETRIC_RELU, "parametric relu in ActivateQuantize, which has no slope");
    let (src, dst) = tensors(cx, (&op.src, op.src_type), (&op.dst, op.dst_type), op.lanes)?;
    let (scale, bias) =
        (Term::inline(op.scale), Term::new(cx, Scalar { source: 1, slot: op.bias }, op.bias_type, op.lanes)?);
    let (alpha, fold, quantize) = (Term::inline(0.0), Fold::default(), Some([op.factor, op.zero_point]));
    Activation { function: op.function, src, dst, scale, bias, alpha, fold, quantize }.lower(cx)
}

fn tensors<const N: usize>(
    cx: &mut Lowering,
    (src, src_type): (&Pattern<N>, Dtype),
    (dst, dst_type): (&Pattern<N>, Dtype),
    lanes: u8,
) -> Result<(Tile, Tile)> {
    let (src, dst) = (cx.source(src, src_type, lanes)?, cx.destination(dst, dst_type, lanes)?);
    require!(src.format.bytes().max(dst.format.bytes()) <= Row::WORD, "an activation cannot take a 64-bit type");
    require!(src.elements() == dst.elements(), "src has {} elements, but dst has {}", src.elements(), dst.elements());
    Ok((src, dst))
}

/// Only parametric relu fetches it: the compiler marks it as a pointer in every copy.
fn alpha(cx: &mut Lowering, function: Function, alpha: Scalar, dtype: Dtype, lanes: u8) -> Result<Term> {
    if function == Function::PARAMETRIC_RELU { Term::new(cx, alpha, dtype, lanes) } else { Ok(Term::inline(0.0)) }
}

/// An fp32 scalar, and a sign to flip into it.
#[derive(Clone, Copy)]
struct Term(PerLane, u32);

impl Term {
    fn new(cx: &mut Lowering, scalar: Scalar, dtype: Dtype, lanes: u8) -> Result<Self> {
        match scalar.form() {
            ScalarForm::Inline(bits) => Ok(Self(PerLane::Inline(bits), 0)),
            form => Ok(Self(cx.per_lane(form, cx.format(dtype)?, lanes)?, 0)),
        }
    }

    fn inline(value: f32) -> Self {
        Self(PerLane::Inline(value.to_bits()), 0)
    }

    fn negated(self) -> Self {
        Self(self.0, self.1 ^ SIGN)
    }

    fn fetch(&self, group: &Group) -> Row {
        Row(self.0.row(group).0.map(|bits| bits ^ self.1))
    }
}

/// What happens to the accumulator.
#[derive(Clone, Copy, Default)]
struct Fold {
    reset: Option<f32>,
    with: Option<FloatOp>,
}

impl Fold {
    fn new(command: Accumulator, reduce: AluOp) -> Result<Self> {
        let (resets, folds) = match command {
            Accumulator::IDLE => return Ok(Self::default()),
            Accumulator::RESET => (true, false),
            Accumulator::ACCUMULATE => (false, true),
            Accumulator::RESET_ACCUMULATE => (true, true),
            other => return Err(cause!(IllegalInstruction, "an activation has no accumulator command {other}")),
        };
        let (with, identity) = match reduce {
            AluOp::ADD => (FloatOp::Add, 0.0),
            AluOp::MAX => (FloatOp::Max, f32::NEG_INFINITY),
            AluOp::MIN => (FloatOp::Min, f32::INFINITY),
            AluOp::ABS_MAX => (FloatOp::AbsMax, 0.0),
            AluOp::ABS_MIN => (FloatOp::AbsMin, f32::INFINITY),
            other => return Err(cause!(IllegalInstruction, "an activation cannot reduce with {other}")),
        };
        Ok(Self { reset: resets.then_some(identity), with: folds.then_some(with) })
    }
}

#[derive(Clone, Copy)]
struct Activation {
    function: Function,
    src: Tile,
    dst: Tile,
    scale: Term,
    bias: Term,
    alpha: Term,
    fold: Fold,
    /// A factor and an addend for the function's value.
    quantize: Option<[f32; 2]>,
}

impl Activation {
    fn each_out_of_range(
        &self,
        simd: Simd,
        range: ValidRange,
        operands: &Operands,
        inputs: &[Row],
        lanes: usize,
        mut visit: impl FnMut(OutOfRange),
    ) {
        for (element, row) in inputs.iter().enumerate() {
            let argument =
                |lane: usize| row.floats()[lane].mul_add(operands.scale.floats()[lane], operands.bias.floats()[lane]);
            let outside = simd.run(
                #[inline(always)]
                || LaneMask::from_fn(|lane| !range.contains(argument(lane))),
            );
            for lane in (0..lanes).take_while(|lane| outside.0 >> lane != 0).filter(|lane| outside.0 >> lane & 1 != 0) {
                visit(OutOfRange { function: self.function, argument: argument(lane), lane, element });
            }
        }
    }

    fn lower(self, cx: &mut Lowering) -> Result<Kernel> {
        cx.core_image.activation_tables.offer(self.function)?;
        cx.record.uses(Use::Read, State::ActivationTables);
        let accumulates = self.fold.reset.is_some() || self.fold.with.is_some();
        if accumulates {
            cx.record.uses(if self.fold.reset.is_some() { Use::Write } else { Use::Update }, State::Accumulator);
        }
        let work = cx.work;
        kernel(move |unit| {
            let function =
                unit.core_image().activation_tables.function(unit.core.activation_set, self.function)?.clone();
            let (options, is_observed) = (&unit.shared.options, unit.record.is_some());
            let replacement = options.out_of_range;
            let is_watched = options.watch_ranges || options.watch_values && is_observed;
            let range = function.valid_range().filter(|_| replacement.is_some() || is_watched);
            let work = if function.needs_lookup() { LOOKUP_SLOWNESS * work } else { work };
            unit.each_group(self.dst.lanes, Errand { has_range: range.is_some(), ..Errand::of(work) }, move |group| {
                let [scale, bias, alpha] = [&self.scale, &self.bias, &self.alpha].map(|term| term.fetch(group));
                let (operands, simd) = (Operands { scale, bias, alpha }, group.port.simd);
                if !accumulates && range.is_none() && self.quantize.is_none() {
                    group.sweep([&self.src], &self.dst, |[inputs], results| {
                        function.apply(simd, &operands, inputs, results)
                    });
                    return Ok(());
                }
                let mut total = [match self.fold.reset {
                    Some(identity) => Row::splat(identity.to_bits()),
                    None if accumulates => group.accumulator(),
                    None => Row::ZERO,
                }];
                let (first_lane, used, mut done) = (group.port.group * LANES, group.port.mask.0.count_ones(), 0);
                let mut out_of_range = None;
                group.map([&self.src], &self.dst, |_, [inputs], results| {
                    function.apply(simd, &operands, inputs, results);
                    if let Some(range) = range {
                        self.each_out_of_range(simd, range, &operands, inputs, used as usize, |found| {
                            replacement.iter().for_each(|fill| results[found.element].0[found.lane] = fill.0);
                            let (lane, element) = (first_lane + found.lane, done + found.element);
                            out_of_range.get_or_insert(OutOfRange { lane, element, ..found });
                        });
                        done += inputs.len();
                    }
                    if let Some(op) = self.fold.with {
                        Alu::Float(op).fold(simd, results, &mut total, true);
                    }
                    if let Some([factor, addend]) = self.quantize {
                        let values = results.iter_mut().flat_map(|row| &mut row.0);
                        values.for_each(|bits| *bits = canonical(f32::from_bits(*bits) * factor + addend));
                    }
                });
                group.out_of_range = out_of_range;
                if accumulates {
                    group.set_accumulator(total[0]);
                }
                Ok(())
            })
        })
    }
}
