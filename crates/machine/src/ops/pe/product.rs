//! The body of a product: what the sequencer checks, and what the executor then computes.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use hadal_executor::{Claim, Lease, Reader, Workers};
use hadal_numerics::convert::{Target, store_bits};
use hadal_numerics::matmul::{Array, BANK_BYTES, Columns, Product, PsumState, QUADRANTS, Share, Store};
use hadal_numerics::{Format, LANES, LaneMask, Row, Simd};

use super::operands::{Streamed, find_offsets};
use crate::base::error::Result;
use crate::base::options::Fill;
use crate::base::values::{Values, has_nan_at};
use crate::datapath::tile::Tile;
use crate::datapath::unit::{Errand, Failure, Unit};
use crate::state::engines::Engines;
use crate::state::layout::{ALL_QUADRANTS, Window, weights_token};
use crate::state::on_chip::items;
use crate::state::pe::{ArrayTile, Loaded, PeState};
use crate::state::scratch::OFFSETS;
use crate::state::weights::{Packed, Weights};

/// A multiplication of rows takes about this fraction of the time of another unit of work.
const MULTIPLICATIONS_PER_WORK: u64 = 4;

/// The most threads that share one product.
const MOST_THREADS: usize = 16;

/// What opening a group does to the written marks.
#[derive(Clone, Copy)]
pub(crate) struct Marks {
    pub window: Window,
    pub written: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Multiplication {
    pub source: Streamed,
    /// Its window is whole banks, and includes those of the marks.
    pub dst: Tile,
    pub place: ArrayTile,
    pub store: Store,
    pub transposes: bool,
    pub marks: Option<Marks>,
    pub work: u64,
}

impl Multiplication {
    pub fn issue(self, unit: &mut Unit) -> Result<()> {
        let (options, weights) = (&unit.shared.options, self.check_array(&unit.core.pe)?.clone());
        let tags = self.source.on_offer().and_then(|_| unit.core.pe.tags.clone());
        let is_random = self.store == Store::Bf16 && options.stochastic_rounding.is_some();
        // What is known of NaNs in a bank is shared by its quadrants.
        let marked = if options.watch_values { ALL_QUADRANTS } else { self.marks.map_or(0, |it| it.window.quadrants) };
        let banks = self.dst.window;
        let marks = Window { quadrants: banks.quadrants | marked, ..banks }.marks();
        let generators = Claim { planes: if is_random { banks.quadrants } else { 0 }, ..banks.generators() };
        let token = Claim { writes: tags.is_some(), ..weights_token(unit.site.core, weights.token) };

        let (claims, work) = ([token, banks.write(), marks, generators], self.work / MULTIPLICATIONS_PER_WORK);
        unit.core.pe.product_work = work;
        let failure = if self.transposes { Failure::Later } else { Failure::Never };
        let errand = Errand { claims: &claims[..3 + usize::from(is_random)], failure, ..Errand::of(work) };
        let this = Self { store: if is_random { Store::StochasticBf16 } else { self.store }, work, ..self };
        unit.compute(errand, move |engines, workers, lease| {
            for (quadrant, tags) in this.place.rows.quadrants().zip(tags.iter().flat_map(|tags| &tags.by_column)) {
                weights.write().array_mut(&engines.spares).load_tags(engines.simd, quadrant, tags);
            }
            this.compute(engines, workers, lease, [banks.write(), marks, generators], &weights.read())
        })
    }

    /// Checks that the array holds what this product needs.
    fn check_array<'s>(&self, state: &'s PeState) -> Result<&'s Weights> {
        let (ArrayTile { rows, columns }, moving) = (self.place, self.source.format);
        let Some((Loaded { place, format, packing, transposes }, weights)) = state.load_of(self.place) else {
            return Err(cause!(IllegalInstruction, "no one load has filled this tile of the array"));
        };
        let ([k, m], [loaded_k, loaded_m]) = ([rows.count, columns.count], [place.rows.count, place.columns.count]);
        require!(place == self.place, "the tile is {k} by {m}, but the weights there are {loaded_k} by {loaded_m}");
        let same_mode = (packing, transposes) == (self.source.packing(), self.transposes);
        require!(same_mode, "the weights were loaded for another mode than this product's");
        let class = |it: Format| if transposes { (it.bytes(), false) } else { (it.bytes() / 4, it.is_integer()) };
        require!(class(format) == class(moving), "weights of {format} cannot meet an operand of {moving}");
        let is_converted = state.has_conversion_table && [format, moving].contains(&Format::E2m1);
        modelled!(!is_converted, "a 4-bit product after conv_lut_load: what the table does is not public");
        if let Some(offered) = self.source.on_offer() {
            let tags = state.tags.as_ref().filter(|tags| tags.place == place);
            let needed =
                tags.ok_or_else(|| cause!(IllegalInstruction, "no tags have been loaded for this tile"))?.choices;
            require!(needed <= offered, "a tag chooses among {needed} values, but a partition offers {offered}");
        }
        Ok(weights)
    }

    /// `psum` has the claims on the banks' data, marks and generators.
    fn compute(
        &self,
        engines: &Engines,
        workers: &Workers,
        mut lease: Lease,
        psum: [Claim; 3],
        weights: &Packed,
    ) -> Result<Values> {
        let (simd, ArrayTile { rows, columns }) = (engines.simd, self.place);
        let array: &Array = weights.array().expect("the load has come first");
        let ([mut data, mut marks, mut generators], sbuf) = lease.split(psum);
        OFFSETS.with_borrow_mut(|[for_data, for_scales, for_results]| {
            let moving = self.source.operand(sbuf, [for_data, for_scales], false);
            let offsets = find_offsets(for_results, &self.dst, sbuf, false);
            let mut parts: [_; QUADRANTS] = std::array::from_fn(|quadrant| {
                let group = quadrant.wrapping_sub(columns.first) % QUADRANTS;
                let lanes = usize::from(columns.count).saturating_sub(group * LANES).min(LANES);
                let [data, marks, generators] =
                    [&mut data, &mut marks, &mut generators].map(|it| std::mem::take(&mut it[quadrant]));
                let state = PsumState { marks, generators: items(generators) };
                Columns { quadrant, lanes, memory: items(data), offsets: offsets[group], state }
            });
            if let Some(Marks { window, written }) = self.marks {
                let [start, end] = [window.start, window.end].map(|byte| (byte - self.dst.window.start) as usize);
                let opened = parts.iter_mut().filter(|part| window.quadrants >> part.quadrant & 1 != 0);
                opened.for_each(|part| part.state.mark(start..end, written));
            }
            let parts = &mut parts[columns.quadrants()];
            let product = Product { simd, array, first_rows: rows.first, moving: &moving, store: self.store };
            if self.transposes {
                return self.transpose(&product, parts, sbuf).map(|()| Values::default());
            }
            self.multiply(&product, parts, workers);
            if !engines.watch_values {
                return Ok(Values::default());
            }
            let in_results = self.has_nan(simd, parts, workers);
            let in_psum = self.note_banks(engines, in_results);
            Ok(Values::of_nans(
                in_results && (in_psum || weights.has_nan || self.source.has_nan(simd, sbuf)),
                in_results,
            ))
        })
    }

    fn multiply(&self, product: &Product, parts: &mut [Columns], workers: &Workers) {
        let [threads, pieces] = [workers.width(self.work), workers.pieces(self.work)].map(|it| it.min(MOST_THREADS));
        if threads.max(pieces) == 1 {
            return product.run(parts);
        }
        let (shares, count) = Share::divide(product, parts, threads);
        let mut starts: [_; MOST_THREADS] = std::array::from_fn(|thread| thread % count);
        workers.each(self.work, &mut starts[..threads.max(pieces)], &|own| product.run_shared(&shares[..count], *own));
    }

    fn transpose<const N: usize>(&self, product: &Product, parts: &mut [Columns], sbuf: Reader<N>) -> Result<()> {
        let would_add = |part: &Columns| part.offsets.iter().any(|&offset| part.state.marked_lanes(offset) > 0);
        modelled!(!parts.iter().any(would_add), "a transpose that adds to earlier results");
        let Err(element) = product.select(parts) else { return Ok(()) };
        modelled!(self.source.has_nan(product.simd, sbuf), "a transpose whose element {element} selects several rows");
        // It has garbage in place of an identity matrix, so its results are garbage too.
        for Columns { memory, offsets, lanes, .. } in parts {
            let target = Target { memory, offsets, lanes: LaneMask::of(0..*lanes) };
            store_bits(product.simd, self.store.bytes(), &vec![Row::splat(Fill::NAN.0); offsets.len()], target);
        }
        Ok(())
    }

    fn has_nan(&self, simd: Simd, parts: &[Columns], workers: &Workers) -> bool {
        let mut parts = Vec::from_iter(parts.iter().map(|part| (part, false)));
        workers.each(self.dst.work(), &mut parts, &|(Columns { memory, offsets, lanes, .. }, found)| {
            *found = has_nan_at(simd, self.dst.format, memory, offsets.iter().copied(), LaneMask::of(0..*lanes));
        });
        parts.iter().any(|(_, found)| *found)
    }

    /// Keeps track of the banks with NaNs, and returns whether the results were added to one.
    fn note_banks(&self, engines: &Engines, in_results: bool) -> bool {
        let set = |Range { start, end }: Range<usize>| {
            (start / BANK_BYTES..end.div_ceil(BANK_BYTES)).fold(0, |all, it| all | 1 << it)
        };
        // Other products change the bits of other banks meanwhile.
        let earlier = &engines.cores[self.dst.window.core()].banks_with_nans;
        match self.marks {
            // What another engine has left in PSUM is gone by now, and may have had a NaN.
            Some(Marks { window, written: true }) if in_results => _ = earlier.fetch_or(set(window.bytes()), Relaxed),
            Some(Marks { window, .. }) => _ = earlier.fetch_and(!set(window.bytes()), Relaxed),
            None => {}
        }
        let own: u8 = set(self.dst.extent().start as usize..self.dst.extent().end as usize);
        in_results && earlier.fetch_or(own, Relaxed) & own != 0
    }
}
