//! Random numbers. The chip's streams cannot be derived from what is public, so the generator is Hadal's own.

use hadal_isa::layout::{Dropout, Memset, Rand2, RandGetState, RandSetState, SetRngSeed};
use hadal_isa::{Dtype, Engine};
use hadal_numerics::alu::Operand::{Each, InPlace, Same};
use hadal_numerics::alu::{Alu, FloatOp, IntegerOp, select};
use hadal_numerics::{Dither, Format, LANES, Row, Simd};

use super::operands::{holds, input, output, paired, same_type};
use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::base::sizes::PARTITIONS;
use crate::datapath::group::Group;
use crate::lower::kernel::{Kernel, grouped};
use crate::lower::lowering::Lowering;
use crate::state::lanes::{DVE_WORDS, Generator};

/// The only generator that is known.
const ALGORITHM: u8 = 3;

/// The source of a seed whose field is the number of a register.
const SEED_IN_REGISTER: u8 = 1;

/// The words of each lane's generator on POOL.
const POOL_WORDS: usize = 6;

fn draw_bits(simd: Simd, dither: &mut Dither, rows: &mut [Row]) {
    simd.run(
        #[inline(always)]
        || {
            for row in rows {
                *row = dither.draw();
            }
        },
    );
}

/// Numbers in [0, 1), from the low 23 bits of each draw.
fn draw_fractions(simd: Simd, dither: &mut Dither, rows: &mut [Row]) {
    let one = Row::splat(1f32.to_bits());
    draw_bits(simd, dither, rows);
    Alu::Integer(IntegerOp::And, 32).map(simd, InPlace, Same(&Row::splat((1 << 23) - 1)), rows);
    Alu::Integer(IntegerOp::Or, 32).map(simd, InPlace, Same(&one), rows);
    Alu::Float(FloatOp::Subtract).map(simd, InPlace, Same(&one), rows);
}

pub(crate) fn rng(cx: &mut Lowering, op: &Memset) -> Result<Kernel> {
    modelled!(op.value == 0, "an rng with a value");
    cx.record.uses(Use::Update, State::Generator);
    let dst = output(cx, &op.dst, op.dtype, op.lanes)?.bits();
    holds(&dst, op.count as usize, "the destination")?;
    grouped(op.lanes, move |group| {
        let simd = group.port.simd;
        drawing(group, |group, dither| group.map([], &dst, |_, [], rows| draw_bits(simd, dither, rows)));
    })
}

/// `dst = min + (max - min) * r`.
pub(crate) fn uniform(cx: &mut Lowering, op: &Rand2) -> Result<Kernel> {
    known(op.algorithm)?;
    modelled!(op.distribution == 1, "the distribution {}", op.distribution);
    cx.record.uses(Use::Update, State::Generator);
    let dst = output(cx, &op.dst, op.dtype, op.lanes)?;
    let min = cx.per_lane(op.min.form(), Format::F32, op.lanes)?;
    let max = cx.per_lane(op.max.form(), Format::F32, op.lanes)?;
    grouped(op.lanes, move |group| {
        let (simd, min, mut range) = (group.port.simd, min.row(group), [max.row(group)]);
        Alu::Float(FloatOp::Subtract).map(simd, InPlace, Same(&min), &mut range);
        drawing(group, |group, dither| {
            group.map([], &dst, |_, [], results| {
                draw_fractions(simd, dither, results);
                Alu::Float(FloatOp::Multiply).map(simd, InPlace, Same(&range[0]), results);
                Alu::Float(FloatOp::Add).map(simd, InPlace, Same(&min), results);
            });
        });
    })
}

/// Zeroes elements at random, and leaves the others unscaled.
pub(crate) fn dropout(cx: &mut Lowering, op: &Dropout) -> Result<Kernel> {
    same_type(op.src_type, op.dst_type)?;
    let rate_format = if op.rate_type == Dtype::NONE { Format::F32 } else { cx.format(op.rate_type)? };
    let fits = if op.src_type.is_integer() { rate_format == Format::F32 } else { !rate_format.is_integer() };
    require!(fits && rate_format.bits() >= 8, "the rate for data of {} cannot be {}", op.src_type, op.rate_type);
    let src = input(cx, &op.src, op.src_type, op.lanes)?.bits();
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?.bits();
    paired(&[&src], &dst)?;
    let rate = cx.per_lane(op.rate.form(), rate_format, op.lanes)?;
    cx.record.uses(Use::Update, State::Generator);
    let drops = Alu::Float(if op.keep { FloatOp::Gt } else { FloatOp::Lt });
    grouped(op.lanes, move |group| {
        let (simd, rate) = (group.port.simd, rate.row(group));
        drawing(group, |group, dither| {
            group.map([&src], &dst, |_, [x], results| {
                draw_fractions(simd, dither, results);
                drops.map(simd, InPlace, Same(&rate), results);
                select(simd, InPlace, Same(&Row::ZERO), Each(x), results);
            });
        });
    })
}

fn known(algorithm: u8) -> Result<()> {
    modelled!(algorithm == ALGORITHM, "the random generator {algorithm}");
    Ok(())
}

fn state_words(cx: &Lowering, algorithm: u8) -> Result<usize> {
    known(algorithm)?;
    match cx.site.engine {
        Engine::Dve => Ok(DVE_WORDS),
        Engine::Pool => Ok(POOL_WORDS),
        engine => Err(cause!(Gap, "the random state of {engine}")),
    }
}

pub(crate) fn get_state(cx: &mut Lowering, op: &RandGetState) -> Result<Kernel> {
    let words = state_words(cx, op.algorithm)?;
    require!(op.dtype == Dtype::U32, "the state is u32, not {}", op.dtype);
    let dst = output(cx, &op.dst, op.dtype, op.lanes)?.bits();
    holds(&dst, words, "the destination")?;
    cx.record.uses(Use::Read, State::Generator);
    grouped(op.lanes, move |group| {
        let state = *group.state.generator().0;
        group.port.write(&dst, &state[..words], &mut group.state.dither);
    })
}

/// It has no count of lanes, and takes all that can start at its first partition.
pub(crate) fn set_state(cx: &mut Lowering, op: &RandSetState) -> Result<Kernel> {
    let words = state_words(cx, op.algorithm)?;
    let first = cx.locate(op.src.addressing(), Use::Read)?.partition | u32::from(PARTITIONS);
    let lanes = (1 << first.trailing_zeros()).max(LANES as u8);
    let src = input(cx, &op.src, Dtype::U32, lanes)?.bits();
    holds(&src, words, "the source")?;
    cx.record.uses(Use::Write, State::Generator);
    grouped(lanes, move |group| group.port.read(&src, &mut group.state.generator().0[..words]))
}

pub(crate) fn set_seed(cx: &mut Lowering, op: &SetRngSeed) -> Result<Kernel> {
    modelled!(cx.site.engine == Engine::Dve, "set_rng_seed on {}", cx.site.engine);
    modelled!(op.source <= SEED_IN_REGISTER, "a seed from source {}", op.source);
    let register =
        || u8::try_from(op.seed).map_err(|_| cause!(IllegalInstruction, "there is no register r{}", op.seed));
    let seed = if op.source == SEED_IN_REGISTER { cx.register(register()?)? } else { op.seed };
    cx.record.uses(Use::Write, State::Generator);
    grouped(PARTITIONS, move |group| {
        group.state.generator = Some(Generator::seeded(seed, group.state.stream));
    })
}

/// Gives `body` a generator at the present state, and keeps how far the group's lanes have advanced.
fn drawing(group: &mut Group, body: impl FnOnce(&mut Group, &mut Dither)) {
    let words = &group.state.generator().0;
    let mix = |lane| words[1..].iter().fold(0, |key, row| Dither::step(&mut (key ^ row.0[lane])));
    let key = Row::from_fn(mix);
    let mut dither = Dither(Row::from_fn(|lane| words[0].0[lane].wrapping_add(key.0[lane])));
    body(group, &mut dither);
    let advanced = Row::from_fn(|lane| dither.0.0[lane].wrapping_sub(key.0[lane]));
    group.port.mask.merge(&mut group.state.generator().0[0], &advanced);
}
