//! Saves and loads the generators of stochastic rounding: two for each bank of each partition of PSUM.

use hadal_executor::{Claim, Lease};
use hadal_isa::layout::PeManageSeed;
use hadal_isa::{Dtype, SeedMode, Space};
use hadal_numerics::matmul::BANKS;
use hadal_numerics::{Format, LANES, Row};

use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::base::sizes::{PARTITIONS, QUADRANTS};
use crate::base::values::Values;
use crate::datapath::unit::Errand;
use crate::lower::kernel::{Kernel, kernel};
use crate::lower::lowering::Lowering;
use crate::state::layout::Window;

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

/// The state passes through the array, so the weights are lost. `body` gets the claim on the generators, a row each.
fn through_the_array(body: impl Fn(&mut Lease, Claim) + Copy + Send + Sync + 'static) -> Result<Kernel> {
    kernel(move |unit| {
        let generators = Window::all_of_psum(unit.site.core).generators();
        unit.core.pe.lose_weights();
        unit.compute(Errand { claims: &[generators], ..Errand::default() }, move |_, _, mut lease| {
            body(&mut lease, generators);
            Ok(Values::default())
        })
    })
}

fn save(cx: &mut Lowering, op: &PeManageSeed) -> Result<Kernel> {
    let dst = cx.operand(&op.dst, Format::U32, PARTITIONS, Use::Write)?;
    let bank = cx.generation.geometry().psum_bank as usize / Row::WORD;
    let is_usual =
        (dst.space, dst.offset, op.dst.steps, op.dst.counts) == (Space::Psum, 0, [1, bank as i16], [2, BANKS as u16]);
    require!(is_usual, "the state is saved to the first two words of each bank: psum[2,8:{bank}]");
    through_the_array(move |lease, generators| {
        for quadrant in 0..QUADRANTS {
            let pairs = lease.get::<[Row; 2]>(generators.in_plane(quadrant)).to_vec();
            let banks = lease.get_mut::<Row>(dst.part(quadrant)).chunks_mut(bank);
            banks.zip(&pairs).for_each(|(words, pair)| words[..2].copy_from_slice(pair));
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
    through_the_array(move |lease, generators| {
        let (rows, mut offsets) = (lease.get::<Row>(src.part(0)).to_vec(), [0; PARTITIONS as usize]);
        src.walk().fill(&mut offsets);
        for (quadrant, offsets) in offsets.chunks(LANES).enumerate() {
            for (index, generator) in lease.get_mut(generators.in_plane(quadrant)).iter_mut().enumerate() {
                *generator = Row::from_fn(|lane| rows[offsets[lane] as usize / Row::WORD].0[index]);
            }
        }
    })
}
