//! Saves and loads the generators of stochastic rounding: two for each bank of each partition of PSUM.

use hadal_isa::layout::PeManageSeed;
use hadal_isa::{Dtype, SeedMode, Space};
use hadal_numerics::matmul::BANKS;
use hadal_numerics::{Format, LANES, Row};

use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::base::sizes::PARTITIONS;
use crate::datapath::unit::Unit;
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::lowering::Lowering;

const GENERATORS: u8 = 2 * BANKS as u8;

pub(crate) fn manage(cx: &mut Lowering, op: &PeManageSeed) -> Result<Kernel> {
    require!([op.rows, op.columns] == [GENERATORS, PARTITIONS], "the rounding state is 16 by 128");
    let carriers = [Dtype::BF16, Dtype::FP16, Dtype::FP32R, Dtype::E3M4, Dtype::E4M3, Dtype::E5M2];
    require!(carriers.contains(&op.identity_type), "the identity cannot be {}", op.identity_type);
    cx.record.uses(if op.mode == SeedMode::SAVE { Use::Read } else { Use::Write }, State::PsumGenerators);
    cx.record.uses(Use::Write, State::Weights { rows: 0xf, columns: 0xf });
    match op.mode {
        SeedMode::SAVE => save(cx, op),
        SeedMode::LOAD => load(cx, op),
        SeedMode::NONE => Err(cause!(Gap, "pe_manage_seed that neither loads nor saves")),
        other => Err(cause!(IllegalInstruction, "{other} is not a seed mode")),
    }
}

/// The state passes through the array, so the weights are lost.
fn through_the_array(body: impl Fn(&mut Unit) + Send + Sync + 'static) -> Result<Kernel> {
    kernel(move |unit| {
        body(unit);
        unit.core.pe.loaded = Default::default();
        Ok(())
    })
}

fn save(cx: &mut Lowering, op: &PeManageSeed) -> Result<Kernel> {
    let dst = cx.operand(&op.dst, Format::U32, PARTITIONS, Use::Write)?;
    let bank = cx.generation.geometry().psum_bank as usize / Row::WORD;
    let is_usual =
        (dst.space, dst.offset, op.dst.steps, op.dst.counts) == (Space::Psum, 0, [1, bank as i16], [2, BANKS as u16]);
    require!(is_usual, "the state is saved to the first two words of each bank: psum[2,8:{bank}]");
    through_the_array(move |unit| {
        for (quadrant, psum_state) in unit.core.pe.psum_states.iter().enumerate() {
            let banks = unit.core.memory.quadrant_mut(Space::Psum, quadrant).chunks_mut(bank);
            banks
                .zip(&psum_state.generators)
                .for_each(|(words, pair)| words[..2].copy_from_slice(&pair.map(|it| it.0)));
        }
    })
}

/// The source is the transpose of a save: a partition for each generator, a word for each partition of PSUM.
fn load(cx: &mut Lowering, op: &PeManageSeed) -> Result<Kernel> {
    let src = cx.operand(&op.src, Format::U32, GENERATORS, Use::Read)?;
    require!(
        (src.space, src.quadrant, src.list) == (Space::Sbuf, 0, None),
        "the state comes from partitions 0 to 15 of SBUF"
    );
    require!(
        src.elements() == usize::from(PARTITIONS),
        "the state has 128 words in each partition, not {}",
        src.elements()
    );
    through_the_array(move |unit| {
        let (rows, mut offsets) = (unit.core.memory.quadrant(Space::Sbuf, 0), [0; PARTITIONS as usize]);
        src.walk().fill(&mut offsets);
        for (psum_state, offsets) in unit.core.pe.psum_states.iter_mut().zip(offsets.chunks(LANES)) {
            for (index, generator) in psum_state.generators.as_flattened_mut().iter_mut().enumerate() {
                generator.0 = Row::from_fn(|lane| rows[offsets[lane] as usize / Row::WORD].0[index]);
            }
        }
    })
}
