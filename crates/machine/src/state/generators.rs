//! The random generators, which outlive a run.

use hadal_numerics::Dither;

use super::lanes::Generator;
use super::layout::Window;
use super::storage::Storage;

/// The state of all the generators of a run: those of stochastic rounding, and those of `rng`, `rand2` and `dropout`.
/// On the chip they go on from one execution of a loaded model to the next.
#[derive(Clone)]
pub struct Generators(Vec<CoreGenerators>);

#[derive(Clone)]
struct CoreGenerators {
    /// For each group of lanes of each engine.
    lanes: Vec<(Dither, Option<Generator>)>,
    /// The bytes of PSUM's, by quadrant.
    psum: [Vec<u8>; 4],
}

impl Generators {
    pub(crate) fn of(storage: &mut Storage) -> Self {
        let (cores, executor) = (storage.settled().cores.len(), &mut storage.executor);
        let save = |core| {
            let part = Window::all_of_psum(core).generators();
            executor.now(&[part], |engines, _, lease| CoreGenerators {
                lanes: engines.cores[core].lanes.states().map(|it| (it.dither, it.generator.clone())).collect(),
                psum: lease.reader().planes(part).map(<[u8]>::to_vec),
            })
        };
        Self((0..cores).map(save).collect())
    }

    pub(crate) fn restore(&self, storage: &mut Storage) {
        for (core, CoreGenerators { lanes, psum }) in (0..storage.settled().cores.len()).zip(&self.0) {
            let part = Window::all_of_psum(core).generators();
            storage.executor.now(&[part], |engines, _, mut lease| {
                for (mut state, saved) in engines.cores[core].lanes.states().zip(lanes) {
                    (state.dither, state.generator) = saved.clone();
                }
                (0..)
                    .zip(psum)
                    .for_each(|(quadrant, saved)| lease.get_mut(part.in_plane(quadrant)).copy_from_slice(saved));
            });
        }
    }
}
