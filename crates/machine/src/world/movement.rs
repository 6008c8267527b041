//! Moves the bytes of routes, a chunk at a time: to the hub, through the reduction, and on to the targets.
//!
//! The hub reduces in the order of the route, wherever the sources are. So no transport can change a bit.

use std::ops::Range;

use hadal_numerics::{Format, LANES, Overflow, Row, Simd};

use super::link::Link;
use super::routes::{CHUNK, End, Route};
use crate::base::collective::Reduction;
use crate::base::error::{Error, Result};
use crate::base::values::Values;
use crate::datapath::dma_arithmetic::Totals;
use crate::datapath::mover::room;
use crate::image::transfer::Fold;

/// The members of a collective that are in this process.
pub(crate) trait Locals {
    fn has(&self, position: usize) -> bool;

    fn read<'b>(&'b mut self, end: End, range: Range<u64>, buffer: &'b mut Vec<u8>) -> &'b [u8];

    /// `values` says how the bytes were computed.
    fn write(&mut self, end: End, range: Range<u64>, bytes: &[u8], values: Values);
}

/// How a collective computes.
#[derive(Clone, Copy)]
pub(crate) struct Arithmetic {
    pub reduction: Reduction,
    pub format: Format,
    pub overflow: Overflow,
    pub is_watched: bool,
}

/// Buffers that are kept from one collective to the next.
#[derive(Default)]
pub(crate) struct Buffers {
    read: Vec<u8>,
    totals: Vec<Row>,
    result: Vec<u8>,
    sent: Vec<Vec<u8>>,
    received: Vec<Vec<u8>>,
}

/// The messages of one exchange, each with its peer.
struct Messages<'b> {
    buffers: &'b mut Vec<Vec<u8>>,
    /// The peer and the buffer of each.
    list: Vec<(usize, usize)>,
    used: usize,
}

impl<'b> Messages<'b> {
    fn new(buffers: &'b mut Vec<Vec<u8>>) -> Self {
        Self { buffers, list: Vec::new(), used: 0 }
    }

    /// Adds one message for all these peers.
    fn add(&mut self, peers: impl IntoIterator<Item = usize>, length: u64) -> &mut Vec<u8> {
        self.list.extend(peers.into_iter().map(|peer| (peer, self.used)));
        self.used += 1;
        let buffer = &mut room(self.buffers, self.used as u64)[self.used - 1];
        buffer.resize(length as usize, 0);
        buffer
    }

    fn exchange(self, link: Option<&Link>, receives: Self) -> Result<std::slice::Iter<'b, Vec<u8>>, Error> {
        let sends = Vec::from_iter(self.list.iter().map(|&(peer, buffer)| (peer, &self.buffers[buffer][..])));
        let slots =
            receives.list.iter().zip(&mut *receives.buffers).map(|(&(peer, _), buffer)| (peer, &mut buffer[..]));
        link.map_or(Ok(()), |link| link.exchange(&sends, &mut Vec::from_iter(slots)))?;
        Ok(receives.buffers.iter())
    }
}

pub(crate) struct Movement<'a> {
    pub locals: &'a mut dyn Locals,
    /// By position.
    pub ranks: &'a [usize],
    pub link: Option<&'a Link>,
    pub arithmetic: Option<Arithmetic>,
    pub buffers: &'a mut Buffers,
}

impl Movement<'_> {
    pub fn carry(&mut self, routes: &[Route]) -> Result<(), Error> {
        let longest = routes.iter().map(|route| route.bytes).max().unwrap_or(0);
        for start in (0..longest).step_by(CHUNK as usize) {
            for routes in routes.chunks(self.ranks.len()) {
                let left = routes.iter().filter(|route| start < route.bytes);
                self.wave(&Vec::from_iter(left.map(|route| (route, start..route.bytes.min(start + CHUNK)))))?;
            }
        }
        Ok(())
    }

    /// Moves a chunk of each of some routes, in two exchanges.
    fn wave(&mut self, chunks: &[(&Route, Range<u64>)]) -> Result<(), Error> {
        let Self { locals, ranks, link, arithmetic, buffers: Buffers { read, totals, result, sent, received } } = self;
        let (mut sends, mut receives) = (Messages::new(sent), Messages::new(received));
        for (route, range) in chunks {
            for &end in &route.from {
                match (locals.has(end.position), locals.has(route.hub)) {
                    (true, false) => {
                        let message = sends.add([ranks[route.hub]], range.end - range.start);
                        message.copy_from_slice(locals.read(end, range.clone(), read));
                    }
                    (false, true) => _ = receives.add([ranks[end.position]], range.end - range.start),
                    _ => {}
                }
            }
        }
        let mut arrived = sends.exchange(*link, receives)?;

        let mut results = Vec::new();
        for (route, range) in Vec::from_iter(chunks.iter().filter(|(route, _)| locals.has(route.hub))) {
            let length = range.end - range.start;
            let mut sum = arithmetic.map(|it| {
                let count = length / it.format.bytes() as u64;
                (it, Totals::new(Simd::best(), room(totals, count.div_ceil(LANES as u64)), None, it.is_watched))
            });
            result.resize(length as usize, 0);
            for &end in &route.from {
                let bytes = match locals.has(end.position) {
                    true => locals.read(end, range.clone(), read),
                    false => arrived.next().expect("each source elsewhere has sent a message"),
                };
                match &mut sum {
                    Some((it, totals)) => totals.fold(fold_of(it.reduction), it.format, bytes, 1.0),
                    None => result.copy_from_slice(bytes),
                }
            }
            let values = sum.map(|(it, totals)| totals.round(it.format, it.overflow, result)).unwrap_or_default();
            let (here, elsewhere): (Vec<End>, Vec<End>) = route.to.iter().partition(|end| locals.has(end.position));
            here.into_iter().for_each(|end| locals.write(end, range.clone(), result, values));
            if !elsewhere.is_empty() {
                result.push(u8::from(values.generated_nan) | u8::from(values.passed_on_nan) << 1);
                results.push((elsewhere, std::mem::take(result)));
            }
        }

        let (mut sends, mut receives) = (Messages::new(sent), Messages::new(received));
        for (ends, mut bytes) in results {
            std::mem::swap(sends.add(ends.iter().map(|end| ranks[end.position]), 0), &mut bytes);
            *result = bytes;
        }
        let awaited = chunks.iter().filter(|(route, _)| !locals.has(route.hub));
        let awaited = awaited.flat_map(|(route, range)| route.to.iter().map(move |&end| (route.hub, end, range)));
        let awaited = Vec::from_iter(awaited.filter(|(_, end, _)| locals.has(end.position)));
        awaited.iter().for_each(|(hub, _, range)| _ = receives.add([ranks[*hub]], range.end - range.start + 1));
        for ((_, end, range), message) in awaited.into_iter().zip(sends.exchange(*link, receives)?) {
            let (nans, bytes) = message.split_last().expect("a result ends with what it has met");
            let values = Values { generated_nan: nans & 1 != 0, passed_on_nan: nans & 2 != 0, out_of_range: None };
            locals.write(end, range.clone(), bytes, values);
        }
        Ok(())
    }
}

fn fold_of(reduction: Reduction) -> Fold {
    match reduction {
        Reduction::Add => Fold::Add,
        Reduction::Max => Fold::Max,
        Reduction::Min => Fold::Min,
    }
}
