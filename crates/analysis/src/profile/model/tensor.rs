//! PE in time: a load hides behind the stream before it, and different tiles of the array stream at once.

use super::throttle::Throttle;
use super::trail::{Cause, Edge, Moment, Trail};

/// The latest use of some blocks of the array.
#[derive(Clone, Copy)]
struct Tile<M> {
    blocks: u16,
    /// When they can take other weights, and another stream.
    loadable: M,
    streamable: M,
}

pub struct Tensor<'c, M> {
    pub throttle: Throttle<'c>,
    /// Loads share one bus.
    load_end: M,
    tiles: Vec<Tile<M>>,
}

impl<'c, M: Moment> Tensor<'c, M> {
    pub fn new(throttle: Throttle<'c>, origin: M) -> Self {
        Self { throttle, load_end: origin, tiles: Vec::new() }
    }

    fn overlapping(&self, blocks: u16) -> impl Iterator<Item = &Tile<M>> {
        self.tiles.iter().filter(move |tile| tile.blocks & blocks != 0)
    }

    /// Returns the end of the instruction.
    #[inline]
    pub fn load(
        &mut self,
        trail: &mut impl Trail<Moment = M>,
        task: u32,
        issued: M,
        blocks: u16,
        [cycles, floor, drain]: [f64; 3],
    ) -> M {
        let start =
            self.overlapping(blocks).fold(issued.later(self.load_end), |start, tile| start.later(tile.loadable));
        self.throttle.advance(start.at());
        let end = trail.then(start, floor.max(cycles * self.throttle.cycle()) + drain, task, Cause::Busy);
        self.load_end = end.moved_to(end.at() - drain);
        end
    }

    #[inline]
    pub fn stream(
        &mut self,
        trail: &mut impl Trail<Moment = M>,
        task: u32,
        issued: M,
        blocks: u16,
        [cycles, least_cycles, gap, drain]: [f64; 4],
    ) -> M {
        let start =
            self.overlapping(blocks).fold(issued.later(self.load_end), |start, tile| start.later(tile.streamable));
        let mut time = self.throttle.stream(start.at(), cycles);
        time += if self.throttle.is_throttled() { 0.0 } else { gap };
        let end = trail.then(start, time + drain, task, Cause::Busy);
        let at = trail.settle(task, Edge::End, end.at());
        let (loadable, least) = (start.moved_to(start.at() + (at - end.at())), least_cycles * self.throttle.cycle());
        // A trace says when a load leaves PE's queue, and not when it is done, so a replay moves it with its stream.
        self.load_end = self.load_end.moved_to(self.load_end.at() + (at - end.at()));
        self.tiles.retain(|tile| tile.blocks & !blocks != 0);
        self.tiles.push(Tile { blocks, loadable, streamable: end.moved_to(loadable.at() + time.max(least)) });
        end.moved_to(at)
    }
}
