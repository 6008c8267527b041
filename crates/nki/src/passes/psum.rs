//! Turns NKI's `accumulate` into the chip's flags.
//!
//! The chip adds a result where PSUM's written mark is set, and stores it elsewhere. The flag `first` clears the marks
//! of whole banks, so it would make another sum that is under way in those banks lose its earlier terms. A first
//! sweep finds when each bank holds such a sum. A second opens each group with `first` where that does no harm, and
//! otherwise zeroes the elements that are to be overwritten, after which their marks do not matter.

use std::collections::HashMap;
use std::ops::Range;

use super::banks::BANKS;
use crate::error::{Error, Result};
use crate::kernel::{Call, Kernel, Nest, PsumFlags, Settings, Tiles, insert, loops};
use crate::ranges::Ranges;
use crate::record::{LineId, Op, StorageId, View, Wish};
use crate::walk::Walk;

const QUADRANTS: usize = 4;

/// What has been put into some bytes of a tile. Each mask has a bit for each partition.
#[derive(Clone, Default, PartialEq)]
struct Contents {
    products: u128,
    zeros: u128,
    /// Other values, from another engine.
    others: u128,
    /// By quadrant, the position of the last matmul that wrote all of its products.
    writers: [usize; QUADRANTS],
}

/// What the first sweep finds out about a matmul.
#[derive(Default)]
struct Product {
    position: usize,
    /// The bytes and partitions that it must overwrite and that are not known to be zero, by their place in its tile.
    fresh: Vec<(Range<i64>, u128)>,
    /// Those that nothing has written. It may leave them so, if data decides its destination or its loop has no rounds.
    blank: Vec<(Range<i64>, u128)>,
    /// Another engine has written some of the fresh ones.
    replaces: bool,
    adds: bool,
    /// It adds to what another engine wrote.
    onto: bool,
    /// The outermost loop around it that its tile was made before.
    around: Option<(usize, usize)>,
    /// It overwrites in the first round of that loop, and adds in the others.
    is_carried: bool,
    is_continued: bool,
}

/// For each bank and quadrant, the stretches of calls during which its marks must stay.
type Sums = [[Vec<(usize, usize)>; QUADRANTS]; BANKS];

pub(crate) fn run(kernel: &mut Kernel) -> Result {
    let Kernel { settings, tiles, cores } = kernel;
    for core in cores {
        let mut pass = Pass { settings, tiles };
        let (products, sums) = pass.find_sums(&mut core.calls)?;
        let memsets = pass.set_flags(&mut core.calls, products, sums)?;
        insert(&mut core.calls, memsets);
    }
    Ok(())
}

fn quadrants(partitions: u128) -> impl Iterator<Item = usize> {
    (0..QUADRANTS).filter(move |quadrant| (partitions >> (32 * quadrant)) as u32 != 0)
}

/// A matmul's destination, `accumulate`, the partitions of its column group, and whether it is in transpose mode.
fn matmul(op: &Op) -> Option<(&View, Option<bool>, u128, bool)> {
    let (dst, accumulate, tiling, transposes) = match op {
        Op::NcMatmul { dst, accumulate, tiling, is_transpose, .. } => (dst, accumulate, tiling, *is_transpose),
        Op::NcMatmulMx { dst, accumulate, tiling, .. } => (dst, accumulate, tiling, false),
        _ => return None,
    };
    let ((_, first), (_, columns)) = (*tiling)?;
    Some((dst, *accumulate, u128::MAX >> (128 - columns) << first, transposes))
}

struct Pass<'k> {
    settings: &'k Settings,
    tiles: &'k mut Tiles,
}

impl Pass<'_> {
    fn bank(&self) -> i64 {
        self.settings.generation.geometry().psum_bank.into()
    }

    fn address(&self, view: &View) -> i64 {
        self.tiles[view.storage].address.unwrap_or(0).into()
    }

    /// The bytes of its tile that a view may reach. PE writes a 1-byte element with the byte after it.
    fn reach(&self, view: &View) -> Walk {
        match view.dynamic {
            Some(_) => Walk::new(0, self.tiles[view.storage].bytes(), []),
            None => Walk { element: view.dtype.bytes().max(2), ..view.free() },
        }
    }

    fn banks(&self, view: &View, bytes: &Range<i64>) -> Range<usize> {
        let [first, last] =
            [bytes.start, bytes.end - 1].map(|byte| ((self.address(view) + byte) / self.bank()) as usize);
        first..(last + 1).min(BANKS)
    }

    fn find_sums(&self, calls: &mut [Call]) -> Result<(Vec<Product>, Sums)> {
        let (mut products, mut sums) = (Vec::<Product>::new(), Sums::default());
        let (mut contents, mut nest) = (HashMap::<StorageId, Ranges<Contents>>::new(), Nest::new(calls));
        let all_loops = loops(calls);
        for (position, call) in calls.iter_mut().enumerate() {
            nest.reach(position);
            let Some((dst, accumulate, ..)) = matmul(&call.op) else {
                self.note_writes(position, &mut call.op, &mut contents, &mut products);
                continue;
            };
            let (contents, lanes, reach) =
                (contents.entry(dst.storage).or_default(), dst.partitions(), self.reach(dst));
            let (around, overwrites) = (nest.around(&self.tiles[dst.storage]), accumulate == Some(false));
            let mut product = Product { position, around, ..Product::default() };
            let mut is_undefined = false;
            reach.each_run(&mut |run| {
                contents.each(run, |bytes, held| {
                    let (old, new) =
                        if overwrites { (0, lanes) } else { (lanes & held.products, lanes & !held.products) };
                    let mut keep = |quadrant: usize, since: usize| {
                        // A loop that began since then comes round to this matmul again.
                        let again = all_loops[all_loops.partition_point(|it| it.0 < since)..]
                            .iter()
                            .take_while(|it| it.0 < position);
                        let until = again.map(|it| it.1).fold(position, usize::max);
                        self.banks(dst, &bytes).for_each(|bank| sums[bank][quadrant].push((since, until)));
                    };
                    for quadrant in quadrants(old) {
                        keep(quadrant, held.writers[quadrant]);
                        let writer = products.partition_point(|it| it.position < held.writers[quadrant]);
                        (products[writer].is_continued, product.adds) = (true, true);
                    }
                    if let Some((start, _)) = around.filter(|_| new != 0 && !overwrites) {
                        quadrants(new).for_each(|quadrant| keep(quadrant, start));
                        (product.is_carried, product.is_continued) = (true, true);
                    }
                    let kept = if accumulate == Some(true) { new & held.others } else { 0 };
                    is_undefined |= accumulate == Some(true) && new & !held.others & !held.zeros != 0;
                    product.onto |= kept | old & held.others != 0;
                    product.replaces |= new & !kept & held.others != 0;
                    // In the next round, this matmul's own result has taken the place of the zeros.
                    let zeros = if overwrites && around.is_some() { 0 } else { held.zeros };
                    let part = |lanes: u128| (lanes != 0).then(|| (bytes.clone(), lanes));
                    product.fresh.extend(part(new & !kept & !zeros));
                    product.blank.extend(part(lanes & !(held.products | held.zeros | held.others)));
                });
            });
            if is_undefined {
                return Err(Error::kernel(
                    call.line,
                    "this matmul accumulates onto PSUM that nothing has written; give the first matmul accumulate=False, or leave accumulate out",
                ));
            }
            reach.each_run(&mut |run| {
                contents.update(run, |held| {
                    // Where data decides the destination, any of the older values may stay.
                    let gone = if dst.dynamic.is_some() && overwrites { 0 } else { lanes };
                    let older = held.products & !gone;
                    (held.products, held.zeros, held.others) =
                        (held.products | lanes, held.zeros & !lanes, held.others & !lanes);
                    for quadrant in quadrants(lanes).filter(|&it| !quadrants(older).any(|other| other == it)) {
                        held.writers[quadrant] = position;
                    }
                });
            });
            products.push(product);
        }
        Ok((products, sums))
    }

    /// Records what a call other than a matmul puts into PSUM.
    fn note_writes(
        &self,
        position: usize,
        op: &mut Op,
        contents: &mut HashMap<StorageId, Ranges<Contents>>,
        products: &mut [Product],
    ) {
        // A fill with unwritten memory leaves a tile as unwritten as it was.
        if matches!(op, Op::TensorCopy { src, .. } if self.tiles[src.storage].address == Some(self.settings.unused_sbuf()))
        {
            return;
        }
        let zeroes = matches!(op, Op::Memset { value, dst, .. } if *value == 0.0 && dst.dynamic.is_none());
        op.each_operand(|view, role| {
            if role.writes() && self.tiles.space(view) == Some(hadal_isa::Space::Psum) {
                let (contents, lanes) = (contents.entry(view.storage).or_default(), view.partitions());
                let (zeros, others) = if zeroes { (lanes, 0) } else { (0, lanes) };
                self.reach(view).each_run(&mut |run| {
                    contents.update(run, |held| {
                        for quadrant in quadrants(held.products & others) {
                            let writer = products.partition_point(|it| it.position < held.writers[quadrant]);
                            let writer = &mut products[writer];
                            let comes_again = writer.around.is_some_and(|(_, end)| end > position);
                            writer.onto |= comes_again && writer.is_carried && !writer.fresh.is_empty();
                        }
                        (held.zeros, held.others) = (held.zeros & !lanes | zeros, held.others & !lanes | others)
                    });
                });
            }
        });
    }

    /// Returns the calls that zero, each with its position.
    fn set_flags(&mut self, calls: &mut [Call], products: Vec<Product>, mut sums: Sums) -> Result<Vec<(usize, Call)>> {
        for stretches in sums.as_flattened_mut() {
            stretches.sort_unstable();
            (1..stretches.len()).for_each(|next| stretches[next].1 = stretches[next].1.max(stretches[next - 1].1));
        }
        let is_summing = |bank: usize, quadrant: usize, position| {
            let stretches: &Vec<(usize, usize)> = &sums[bank][quadrant];
            stretches[..stretches.partition_point(|it| it.0 < position)].last().is_some_and(|it| it.1 >= position)
        };
        // The marks that are known to be clear, by address. Nothing is known where a loop opens or closes.
        let (mut clear, mut memsets, mut previous) = (Ranges::<u128>::default(), Vec::new(), 0);
        for Product { position, fresh, blank, replaces, adds, onto, around, is_carried, is_continued } in products {
            if calls[std::mem::replace(&mut previous, position)..position]
                .iter()
                .any(|call| call.op.opens_loop() || call.op == Op::End {})
            {
                clear = Ranges::default();
            }
            let call = &calls[position];
            let Some((dst, accumulate, group, transposes)) = matmul(&call.op) else { continue };
            if onto && !self.settings.generation.capabilities().accumulate_onto_psum {
                return Err(Error::kernel(
                    call.line,
                    "before Trn3, a matmul cannot accumulate onto values that another engine wrote; add them after the last matmul, with nisa.tensor_tensor",
                ));
            }
            let (reach, base) = (self.reach(dst), self.address(dst));
            let banks = self.banks(dst, &reach.extent());
            let zero_region = (banks.start ^ (banks.end - 1)).checked_ilog2().map_or(0, |highest| highest + 1);
            let zero_region = zero_region.min(self.settings.generation.capabilities().matmul_banks.ilog2());
            let first_bank = banks.start >> zero_region << zero_region;
            let banks = first_bank..banks.end.next_multiple_of(1 << zero_region);
            let is_harmful =
                banks.clone().any(|bank| quadrants(group).any(|quadrant| is_summing(bank, quadrant, position)));
            let first = !adds && !onto && !is_harmful;
            // Of several zero regions, `first` clears only the one that the destination turns out to be in.
            let is_certain = banks.len() == 1 << zero_region;
            if first && is_certain || onto {
                let bytes = banks.start as i64 * self.bank()..banks.end as i64 * self.bank();
                clear.update(bytes, |lanes| *lanes = if first { *lanes | group } else { *lanes & !group });
            }
            let mut is_marked = false;
            for (bytes, lanes) in &fresh {
                clear.each(base + bytes.start..base + bytes.end, |_, clear| is_marked |= lanes & !clear != 0);
            }
            let (overwrites, is_dynamic) = (accumulate == Some(false), dst.dynamic.is_some());
            is_marked &= !(first && overwrites);
            if is_marked && is_dynamic && replaces && !overwrites {
                let what =
                    "a matmul without `accumulate` whose scalar_offset points into a tile that another engine wrote";
                return Err(Error::not_modelled(call.line, what));
            }
            if is_marked && transposes {
                return Err(Error::kernel(
                    call.line,
                    "this transpose overwrites part of a PSUM bank in which a sum is under way; give it a tile of its own",
                ));
            }
            let mut add = |at: usize, ops: Vec<Op>| {
                memsets.extend(ops.into_iter().map(|op| (at, Call::new(call.line, calls[at].origin, op))))
            };
            let before_loop = around.map_or(position, |(start, _)| start);
            if overwrites && is_continued && (is_dynamic || around.is_some()) {
                add(before_loop, blank.iter().flat_map(|part| self.zero(dst, part, call.line)).collect());
            }
            if is_marked {
                let ops = match adds || onto || is_dynamic && !overwrites {
                    true => fresh.iter().flat_map(|part| self.zero(dst, part, call.line)).collect(),
                    false => vec![memset(dst.clone())],
                };
                add(if is_carried { before_loop } else { position }, ops);
            }
            let lanes = dst.partitions();
            reach.each_run(&mut |run| clear.update(base + run.start..base + run.end, |clear| *clear &= !lanes));
            calls[position].flags = PsumFlags {
                first,
                onto,
                last: !is_continued,
                zero_region: if first || onto { zero_region as u8 } else { 0 },
            };
        }
        Ok(memsets)
    }

    /// The calls that zero some bytes and partitions of a destination.
    fn zero(&mut self, dst: &View, (bytes, partitions): &(Range<i64>, u128), line: LineId) -> Vec<Op> {
        let (element, mut ops) = (dst.dtype.bytes(), Vec::new());
        let count = (bytes.end - bytes.start) as u64 / element;
        for quadrant in quadrants(*partitions) {
            let (lanes, partition) = ((partitions >> (32 * quadrant)) as u32, 32 * quadrant as u8);
            let dims = vec![(1, (32 - lanes.leading_zeros()).into()), (1, count)];
            let dst = View { partition, offset: bytes.start as u64, dims, dynamic: None, ..*dst };
            if lanes.trailing_ones() == lanes.count_ones() {
                ops.push(memset(dst));
                continue;
            }
            // A fill starts at a quadrant's first partition, but a shuffle can leave any as it is.
            let zeros =
                View { dtype: dst.dtype, ..self.tiles.spare_word("zeros", line, self.settings.unused_sbuf() + 4) };
            let src = View { dims: vec![(1, 32), (0, count)], ..zeros.clone() };
            let shuffle_mask = (0..32).map(|lane| if lanes >> lane & 1 != 0 { lane } else { u8::MAX }).collect();
            ops.extend([memset(zeros), Op::NcStreamShuffle { dst, src, shuffle_mask }]);
        }
        ops
    }
}

fn memset(dst: View) -> Op {
    Op::Memset { dst, value: 0.0, engine: Wish::Vector }
}
