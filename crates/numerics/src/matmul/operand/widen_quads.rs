//! Widens microscaled quads, and multiplies them by their scales.

use super::Planes;
use super::exponent_range::{ExponentRange, across_lanes};
use super::prefetch::Prefetch;
use super::stationary::Square;
use crate::matmul::{Elements, QUAD, SCALE_GROUP};
use crate::minifloat::Minifloat;
use crate::subnormal::power_of_two;
use crate::vector::{BF16_BINADE, Kernel, Vector, dispatch};
use crate::{Format, LANES, Row, Simd, convert};

/// The scale byte that stands for 1.
const UNIT_SCALE: u32 = 127;
const NAN_SCALE: u32 = 0xff;
/// The scale bytes that keep every value far from both ends of fp32's range.
const USUAL_SCALES: [u32; 2] = [UNIT_SCALE - 96, UNIT_SCALE + 96];
/// The largest scale byte under which every 8-bit float is a finite fp32.
const LARGEST_APPLIED_SCALE: u32 = UNIT_SCALE + 111;
/// The most bits that a value has after its leading one.
const FRACTION_BITS: i32 = 3;

/// At most 32 quads in one quadrant, and their scale bytes.
#[derive(Clone, Copy)]
pub(super) struct Quads<'a> {
    pub format: Format,
    pub data: Elements<'a>,
    pub scales: Elements<'a>,
    /// The first of the four lanes that hold the scales, a multiple of 4.
    pub first_lane: usize,
}

impl Quads<'_> {
    /// Gives each element a row of each plane.
    pub fn widen(&self, simd: Simd, space: &mut Planes, planes: &mut Planes) -> ExponentRange {
        let (Self { format, data, scales, first_lane }, count) = (*self, self.data.offsets.len());
        let [codes, bytes, ..] = space;
        convert::load_bits(simd, self.bytes(), data.memory, data.offsets, codes);
        dispatch(simd, SpreadScales { scales, first_lane, rows: bytes });
        Codes { format, codes: &codes[..count], bytes, rows_per_scale: 1, next: Prefetch::NONE }.widen(simd, planes)
    }

    /// Gives each element a lane of each plane, and the other lanes zeros. The codes are transposed before they are
    /// widened, which is a quarter of the work of doing it after.
    pub fn widen_transposed(&self, simd: Simd, space: &mut Planes, planes: &mut Planes) -> ExponentRange {
        let Self { format, data, scales, first_lane } = *self;
        let ([codes, bytes, ..], mask) = (space, u32::MAX >> (32 - 8 * self.bytes()));
        let bytes = &mut bytes[..LANES / SCALE_GROUP];
        dispatch(simd, Transposed { from: data, first_lane: 0, mask, rows: codes });
        dispatch(simd, Transposed { from: scales, first_lane, mask: 0xff, rows: bytes });
        let next = Prefetch::after(data);
        Codes { format, codes, bytes, rows_per_scale: SCALE_GROUP, next }.widen(simd, planes)
    }

    fn bytes(&self) -> usize {
        QUAD * self.format.bits() as usize / 8
    }
}

/// Fills `rows`, in fours, with the bits of the lanes from `first_lane` on: a lane for each element, and then zeros.
struct Transposed<'a> {
    from: Elements<'a>,
    first_lane: usize,
    mask: u32,
    rows: &'a mut [Row],
}

impl Kernel for Transposed<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { from, first_lane, mask, rows } = self;
        let (mut sources, mut shifts) = ([&Row::ZERO; LANES], Row::ZERO);
        for ((source, shift), &offset) in sources.iter_mut().zip(&mut shifts.0).zip(from.offsets) {
            (*source, *shift) = (&from.memory[offset as usize / Row::WORD], offset % Row::WORD as u32 * 8);
        }
        for (rows, quad) in rows.as_chunks_mut::<4>().0.iter_mut().zip(first_lane / 4..LANES / 4) {
            for (part, &shifts) in V::parts::<PARTS>(&shifts).iter().enumerate() {
                for (row, words) in rows.iter_mut().zip(V::lanes_of(|lane| sources[part * LANES / PARTS + lane], quad))
                {
                    bytemuck::cast_mut::<_, [V; PARTS]>(row)[part] = words.shift_right(shifts).keep(mask);
                }
            }
        }
    }
}

/// Gives each lane of `rows` its scale byte.
struct SpreadScales<'a> {
    scales: Elements<'a>,
    first_lane: usize,
    rows: &'a mut Square,
}

impl Kernel for SpreadScales<'_> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let sources = Row::from_fn(|lane| (self.first_lane + lane / SCALE_GROUP) as u32);
        for (row, &offset) in self.rows.iter_mut().zip(self.scales.offsets) {
            let mut words = *V::parts::<PARTS>(&sources);
            for word in &mut words {
                *word = word.pick(&self.scales.memory[offset as usize / Row::WORD]);
            }
            let words: Row = bytemuck::cast(words);
            *row = Row::from_fn(|lane| words.0[lane] >> (offset % 4 * 8) & 0xff);
        }
    }
}

/// A quad in each lane of some rows, and its scale byte in the same lane of others.
#[derive(Clone, Copy)]
struct Codes<'a> {
    format: Format,
    codes: &'a [Row],
    bytes: &'a [Row],
    rows_per_scale: usize,
    /// The codes that are likely to come next.
    next: Prefetch,
}

impl Codes<'_> {
    fn widen(self, simd: Simd, planes: &mut Planes) -> ExponentRange {
        let mut range = None;
        match self.format {
            Format::E2m1 => dispatch(simd, Usual::<true> { from: self, planes, range: &mut range }),
            _ => dispatch(simd, Usual::<false> { from: self, planes, range: &mut range }),
        }
        range.unwrap_or_else(|| {
            simd.run(
                #[inline(always)]
                || self.widen_any(planes),
            )
        })
    }

    fn minifloat(&self) -> Minifloat {
        self.format.minifloat().expect("quads are of floats")
    }

    /// For any codes and scales. A factor that would take a value out of fp32's range goes into the last plane,
    /// and makes the range unbounded.
    #[inline(always)]
    fn widen_any(self, planes: &mut Planes) -> ExponentRange {
        let ([values @ .., excess], format, bits) = (planes, self.minifloat(), self.format.bits());
        let mut fits = true;
        for (row, &codes) in self.codes.iter().enumerate() {
            let mut factors = [0.0; LANES];
            for (lane, byte) in self.bytes[row / self.rows_per_scale].0.into_iter().enumerate() {
                let rest = if byte == NAN_SCALE { 0 } else { byte.saturating_sub(LARGEST_APPLIED_SCALE) };
                let factor = power_of_two((byte - rest) as i32 - UNIT_SCALE as i32);
                factors[lane] = if byte == NAN_SCALE { f64::NAN } else { factor };
                excess[row].0[lane] = (UNIT_SCALE + rest) << 23;
                fits &= rest == 0;
            }
            for (plane, place) in values.iter_mut().zip(0..) {
                plane[row] = Row::from_fn(
                    #[inline(always)]
                    |lane| {
                        let value = f32::from_bits(format.widen(codes.0[lane] >> (place * bits)));
                        ((f64::from(value) * factors[lane]) as f32).to_bits()
                    },
                );
            }
        }
        let mut range = ExponentRange::EMPTY;
        for plane in values {
            range = range.union(ExponentRange::of(plane[..self.codes.len()].iter(), LANES, FRACTION_BITS));
        }
        if fits { range } else { ExponentRange::UNBOUNDED }
    }
}

/// For finite codes under usual scales, whose range then follows from the scales. It gives no range for any others.
struct Usual<'a, const FP4: bool> {
    from: Codes<'a>,
    planes: &'a mut Planes,
    range: &'a mut Option<ExponentRange>,
}

impl<const FP4: bool> Kernel for Usual<'_, FP4> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        let Self { from, planes, range } = self;
        let (format, table) = (from.minifloat(), Row::from_fn(|code| Minifloat::E2M1.widen(code as u32)));
        let (shift, factor, largest) = if FP4 { (0, 1.0, 0) } else { format.within_half() };
        let (magnitudes, unit) = (if FP4 { 0x7777 } else { 0x7f7f_7f7f }, factor.to_bits() - 1f32.to_bits());
        let allowed = V::splat(f32::from_bits(u32::from((largest << 1) + BF16_BINADE) * 0x1_0001));
        let (mut least, mut most, mut most_code) = (Row::splat(NAN_SCALE), Row::ZERO, allowed);
        for (group, (codes, &bytes)) in from.codes.chunks(from.rows_per_scale).zip(from.bytes).enumerate() {
            // Clamping spares the host subnormals, in results that are thrown away.
            let factors = Row::from_fn(|lane| (bytes.0[lane].clamp(USUAL_SCALES[0], USUAL_SCALES[1]) << 23) + unit);
            let mut any = Row::ZERO;
            for (&codes, row) in codes.iter().zip(group * from.rows_per_scale..LANES) {
                from.next.issue(row..row + 1);
                any = Row::from_fn(|lane| any.0[lane] | codes.0[lane]);
                let mut values = [[V::zeroed(); PARTS]; QUAD];
                for (part, &factor) in V::parts::<PARTS>(&factors).iter().enumerate() {
                    let codes = V::parts::<PARTS>(&codes)[part];
                    let quad = if FP4 {
                        let nibble = V::splat(f32::from_bits(4));
                        let second = codes.shift_right(nibble);
                        let third = second.shift_right(nibble);
                        let fourth = third.shift_right(nibble);
                        [codes.pick(&table), second.pick(&table), third.pick(&table), fourth.pick(&table)]
                    } else {
                        codes.widen_fp8_quads(shift, &mut most_code)
                    };
                    for (values, value) in values.iter_mut().zip(quad) {
                        values[part] = value.mul(factor);
                    }
                }
                for (plane, values) in planes.iter_mut().zip(values) {
                    plane[row] = bytemuck::cast(values);
                }
            }
            for lane in 0..LANES {
                // Zeros often have the least scale, which says nothing about the others.
                least.0[lane] =
                    least.0[lane].min(if any.0[lane] & magnitudes == 0 { NAN_SCALE } else { bytes.0[lane] });
                most.0[lane] = most.0[lane].max(bytes.0[lane]);
            }
        }
        let ([least, most], [finest, highest]) = (across_lanes(&least, &most, LANES), format.exponents());
        let is_usual = least >= USUAL_SCALES[0] && most <= USUAL_SCALES[1];
        if is_usual && bytemuck::bytes_of(&most_code) == bytemuck::bytes_of(&allowed) {
            *range =
                Some(ExponentRange::new(finest + least as i32, highest + most as i32).scaled(-(UNIT_SCALE as i32)));
        }
    }
}
