//! Prints how much parallelism programs have: their work over their longest chain of dependences.
//!
//! `cargo run --release --example chains -- NEFF...` times every body on one thread. Each body counts as one piece.

use std::collections::HashMap;
use std::error::Error;
use std::mem::{Discriminant, discriminant};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::time::Instant;

use hadal_machine::observe::{Agent, Memory, Observer, State, Step, Use, View};
use hadal_machine::{Machine, Options, Program, Stop, Tensor};

/// The bytes of HBM that count as one place. In SBUF and PSUM, a place is a word of a quadrant.
const LINE: u64 = 64;

/// A time for each of three sets of dependences: all, all but the false ones on PE's weights, and the true ones.
type Times = [f32; 3];

fn later(one: Times, other: Times) -> Times {
    std::array::from_fn(|set| one[set].max(other[set]))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Store {
    Memory(Memory, usize),
    Weights(usize),
    State(usize, Agent, Discriminant<State>),
}

/// When a place got its value, and when it was last used.
#[derive(Clone, Copy, Default)]
struct Place {
    written: Times,
    used: Times,
}

struct Chains {
    places: HashMap<Store, Vec<Place>>,
    started: Instant,
    work: f64,
    longest: Times,
}

impl Chains {
    fn each_place(&mut self, step: &Step, mut visit: impl FnMut(&mut Place, Use, Store)) {
        let mut each = |store, usage, ranges: &mut dyn Iterator<Item = Range<u64>>| {
            let places = self.places.entry(store).or_default();
            for Range { start, end } in ranges {
                places.resize(places.len().max(end as usize), Place::default());
                places[start as usize..end as usize].iter_mut().for_each(|place| visit(place, usage, store));
            }
        };
        for access in step.accesses {
            let region = access.region;
            let unit = if matches!(region.memory, Memory::Hbm(_)) { LINE } else { 4 };
            for quadrant in (0..4).filter(|quadrant| (region.partitions >> (32 * quadrant)) as u32 != 0) {
                let mut runs = region.runs().map(|start| start / unit..(start + region.run).div_ceil(unit));
                each(Store::Memory(region.memory, quadrant), access.usage, &mut runs);
            }
        }
        for access in step.state {
            match access.state {
                State::Weights { rows, columns } => {
                    let panels = (0..16).filter(|panel| rows >> (panel / 4) & columns >> (panel % 4) & 1 != 0);
                    each(Store::Weights(step.site.core), access.usage, &mut panels.map(|panel| panel..panel + 1));
                }
                // Marks go with PSUM's data, rounding is not stochastic, and the others do not depend on data.
                State::Marks { .. } | State::PsumGenerators | State::RoundingGenerator => {}
                State::ActivationTables | State::LaneMask | State::Shapes => {}
                state => {
                    let store = Store::State(step.site.core, step.agent, discriminant(&state));
                    each(store, access.usage, &mut std::iter::once(0..1));
                }
            }
        }
    }
}

impl Observer for Chains {
    fn before(&mut self, _: &Step, _: &View) {
        self.started = Instant::now();
    }

    fn after(&mut self, step: &Step, _: &View) {
        let (seconds, mut start) = (self.started.elapsed().as_secs_f32(), Times::default());
        self.each_place(step, |place, usage, store| {
            if usage != Use::Write {
                start = later(start, place.written);
            }
            if usage != Use::Read {
                let is_weights = matches!(store, Store::Weights(_));
                start = later(start, [place.used[0], if is_weights { 0.0 } else { place.used[1] }, 0.0]);
            }
        });
        let end = start.map(|start| start + seconds);
        self.each_place(step, |place, usage, _| {
            place.used = later(place.used, end);
            if usage != Use::Read {
                place.written = end;
            }
        });
        (self.work, self.longest) = (self.work + f64::from(seconds), later(self.longest, end));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("| Program | Work, ms | All dependences | With the weights renamed | True dependences |");
    println!("|---|--:|--:|--:|--:|");
    for path in std::env::args().skip(1) {
        let program = Program::load(&path)?;
        let inputs = program.inputs().iter().cloned().map(|spec| Tensor::random(spec, 0)).collect::<Result<_, _>>()?;
        let mut options = Options::default();
        options.threads = Some(NonZeroUsize::MIN);
        let mut machine = Machine::new(&program, inputs, &options)?;
        let mut chains = Chains { places: HashMap::new(), started: Instant::now(), work: 0.0, longest: [0.0; 3] };
        while machine.advance(Some(&mut chains))? != Stop::Finished {}
        let [all, renamed, only_true] = chains.longest.map(|longest| chains.work / f64::from(longest));
        println!("| {path} | {:.0} | {all:.1} | {renamed:.1} | {only_true:.1} |", chains.work * 1e3);
    }
    Ok(())
}
