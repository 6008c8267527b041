//! Seeded products of every kind, at every SIMD level, against an exact model.

mod exact;
mod grids;
mod selections;
mod shares;
mod wide_ranges;

use exact::Exact;
use hadal_numerics::matmul::{
    Array, BANK_BYTES, BANKS, Cell, Columns, Elements, Operand, Product, PsumState, Reading, Store, quantize,
};
use hadal_numerics::{Dither, Format, Overflow, Row, Simd, canonical};

/// The marks and the generators of a quadrant of PSUM.
#[derive(Clone)]
pub struct Banks(Vec<u8>, [[Dither; 2]; BANKS]);

impl Banks {
    fn new(seed: u64) -> Self {
        Self(vec![0; BANKS * BANK_BYTES / PsumState::MARKED_BYTES], PsumState::generators(seed, 0))
    }

    fn state(&mut self) -> PsumState<'_> {
        PsumState { marks: &mut self.0, generators: &mut self.1 }
    }
}

struct Random(u32);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        Dither::step(&mut self.0) as usize % bound
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A code of any significand whose exponent is near `centre`, with some zeros.
    fn code(&mut self, format: Format, centre: i32, specials: bool) -> u64 {
        if specials && self.below(300) == 0 {
            return format.encode(self.one_of(&[f64::INFINITY, f64::NEG_INFINITY, f64::NAN]), Overflow::Infinity);
        }
        loop {
            let significand = (self.below(1 << 26) as f64 / f64::from(1 << 25) - 1.0) * self.below(8).min(1) as f64;
            let value = significand * 2f64.powi(centre - self.below(4) as i32);
            let any = self.below(1 << format.bits().min(16)) as u64;
            let code = if format.bits() <= 8 || format == Format::F16 {
                any
            } else {
                format.encode(value, Overflow::Saturate)
            };
            if format.decode(code).is_finite() {
                return code;
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Single,
    Pair,
    Quad,
    Choice,
}

/// An operand in memory, with what it means.
struct Side {
    kind: Kind,
    format: Format,
    reading: Reading,
    memory: [Vec<Row>; 4],
    offsets: Vec<u32>,
    scale_memory: [Vec<Row>; 4],
    scale_offsets: Vec<u32>,
    /// By partition, element, and place in the cell.
    values: Vec<Vec<Vec<f32>>>,
}

const SCALE_LANE: usize = 12;

impl Side {
    fn new(
        random: &mut Random,
        kind: Kind,
        shape: [usize; 2],
        (format, reading): (Format, Reading),
        centre: i32,
    ) -> Self {
        let [rows, elements] = shape;
        let (per_cell, bits) = ([1, 2, 4, 4][kind as usize], format.bits() as usize);
        let specials = random.below(6) == 0;
        // Partitions past the operand's hold NaNs, which must not be read.
        let mut memory: [_; 4] = std::array::from_fn(|_| vec![Row::splat(!0); 4 * elements]);
        let mut values = vec![vec![vec![0.0; per_cell]; elements]; rows];
        for (row, values) in values.iter_mut().enumerate() {
            for (index, value) in values.iter_mut().flatten().enumerate() {
                let (code, at) = (random.code(format, centre, specials), index * bits);
                memory[row / 32][at / 32].0[row % 32] ^= ((!code & ((1 << bits) - 1)) as u32) << (at % 32);
                *value = format.decode(code);
            }
        }
        let mut scale = |_| {
            let near = (127 + centre + random.below(7) as i32 - 3).clamp(0, 254) as u32;
            if specials && random.below(20) == 0 { 0xff } else { near }
        };
        let scale_memory = std::array::from_fn(|_| (0..elements).map(|_| Row::from_fn(&mut scale)).collect());
        let offsets = (0..elements).map(|element| (element * per_cell * bits / 8) as u32).collect();
        let scale_offsets = (0..elements as u32).map(|element| 4 * element).collect();
        Self { kind, format, reading, memory, offsets, scale_memory, scale_offsets, values }
    }

    /// Replaces an element of one value.
    fn set(&mut self, row: usize, element: usize, code: u32) {
        let (at, mask) = (8 * self.offsets[element], u32::MAX >> (32 - self.format.bits()));
        let word = &mut self.memory[row / 32][at as usize / 32].0[row % 32];
        *word = *word & !(mask << (at % 32)) | code << (at % 32);
        self.values[row][element][0] = self.format.decode(code.into());
    }

    /// Replaces them all, given their row and their place in it.
    fn fill(&mut self, mut code: impl FnMut(usize, usize) -> u32) {
        for row in 0..self.values.len() {
            (0..self.offsets.len()).for_each(|element| self.set(row, element, code(row, element)));
        }
    }

    fn operand(&self) -> Operand<'_> {
        let stride = self.format.bytes() as i32;
        let scales = self.scale_memory.each_ref().map(|memory| Elements { memory, offsets: &self.scale_offsets });
        let cell = match self.kind {
            Kind::Single => Cell::Single,
            Kind::Pair => Cell::Pair { stride },
            Kind::Quad => Cell::Quad { scales, first_lane: SCALE_LANE },
            Kind::Choice => Cell::Choice { count: 4, stride },
        };
        let data = self.memory.each_ref().map(|memory| Elements { memory, offsets: &self.offsets });
        Operand { data, rows: self.values.len(), format: self.format, reading: self.reading, cell }
    }

    fn scale(&self, row: usize, element: usize) -> Exact {
        let byte = self.scale_memory[row / 32][element].0[SCALE_LANE + row % 32 / 8];
        Exact::scale(if self.kind == Kind::Quad { byte as u8 } else { 127 })
    }
}

fn read(value: f32, reading: Reading) -> Exact {
    let high = if value.is_nan() { value } else { f32::from_bits(value.to_bits() >> 12 << 12) };
    Exact::of(match reading {
        Reading::Low if value.is_finite() => value - high,
        Reading::Low => 0.0,
        Reading::High => high,
        Reading::Less(zero) => value - f32::from(zero),
        _ => value,
    })
}

fn model(weights: &Side, moving: &Side, reading: Reading, tags: &[Vec<Row>], column: usize, element: usize) -> f32 {
    if reading == Reading::LowAndHigh {
        let [low, high] = [Reading::Low, Reading::High].map(|part| model(weights, moving, part, tags, column, element));
        return low + high;
    }
    let term = |row: usize| {
        let tag = tags[row / 32][column].0[row % 32] as usize;
        let offered = match moving.kind {
            Kind::Choice => &moving.values[tag / 4 * 32 + row % 32][element][tag % 4..],
            _ => &moving.values[row][element],
        };
        let product = |(&w, &x)| read(w, weights.reading).times(read(x, reading));
        let products: Vec<_> = weights.values[row][column].iter().zip(offered).map(product).collect();
        exact::term(&products).times(weights.scale(row, column)).times(moving.scale(row, element))
    };
    exact::sum(&(0..weights.values.len()).map(term).collect::<Vec<_>>(), moving.kind == Kind::Quad)
}

/// Exponents of the two sides: ordinary, at each edge of what fp32 can sum, and far past them.
const CENTRES: [[i32; 2]; 12] = [
    [0, 0],
    [3, -9],
    [60, 60],
    [62, 65],
    [126, 3],
    [127, 127],
    [-55, -55],
    [-62, -63],
    [-70, -68],
    [-124, -12],
    [-126, 120],
    [40, 40],
];

fn check(seed: u32, kind: Kind, stationary: &[(Format, Reading)], streamed: &[(Format, Reading)]) {
    let random = &mut Random(seed);
    for (case, centres) in CENTRES.into_iter().cycle().take(36).enumerate() {
        let rows = match kind {
            Kind::Quad => random.one_of(&[32, 64, 96, 128]),
            Kind::Choice => 128,
            _ => (1 + random.below(170)).min(128),
        };
        let (columns, elements) = random.one_of(&[(1, 1), (128, 1), (37, 4), (2, 53), (9, 13), (33, 6), (3, 97)]);
        let weight_kind = if kind == Kind::Choice { Kind::Single } else { kind };
        let formats = [random.one_of(stationary), random.one_of(streamed)];
        let weights = Side::new(random, weight_kind, [rows, columns], formats[0], centres[0]);
        let moving = Side::new(random, kind, [rows, elements], formats[1], centres[1]);
        let mut tag = |_| random.below(16) as u32;
        let tags: [Vec<_>; 4] = std::array::from_fn(|_| (0..columns).map(|_| Row::from_fn(&mut tag)).collect());
        let places = || (0..columns).flat_map(|column| (0..elements).map(move |element| (column, element)));
        let wanted: Vec<_> =
            places().map(|(m, n)| canonical(model(&weights, &moving, moving.reading, &tags, m, n))).collect();
        let first_rows = if rows <= 64 { 2 } else { 0 };
        for simd in Simd::available() {
            let mut array = Array::default();
            array.load(simd, &weights.operand(), first_rows, 0);
            for (quadrant, tags) in tags.iter().enumerate() {
                array.load_tags(simd, quadrant, tags);
            }
            let product = Product { simd, array: &array, first_rows, moving: &moving.operand(), store: Store::F32 };
            let offsets: Vec<_> = (0..elements as u32).map(|element| 4 * element).collect();
            let mut psum = vec![vec![Row::splat(7); elements]; columns.div_ceil(32)];
            for (quadrant, memory) in psum.iter_mut().enumerate() {
                let (lanes, mut banks) = ((columns - 32 * quadrant).min(32), Banks::new(0));
                let state = banks.state();
                product.run(&mut [Columns { quadrant, lanes, memory, offsets: &offsets, state }]);
                assert!(memory.iter().all(|row| row.0[lanes..].iter().all(|&word| word == 7)));
            }
            let got: Vec<_> = places().map(|(m, n)| psum[m / 32][n].0[m % 32]).collect();
            assert_eq!(got, wanted, "{simd:?} case {case}: {formats:?} {centres:?} {rows}x{columns}x{elements}");
        }
    }
}

fn values<const N: usize>(formats: [Format; N]) -> [(Format, Reading); N] {
    formats.map(|format| (format, Reading::Value))
}

const FP32_WEIGHTS: [(Format, Reading); 2] = [(Format::F32, Reading::Low), (Format::F32, Reading::High)];

#[test]
fn bf16_products_follow_the_order_at_every_exponent() {
    check(1, Kind::Single, &values([Format::Bf16]), &values([Format::Bf16]));
}

#[test]
fn narrow_formats_mix() {
    use Format::*;
    let formats = values([Bf16, F16, F16, E3m4, E4m3, E4m3Fn, E5m2]);
    check(2, Kind::Single, &formats, &formats);
}

#[test]
fn fp32_parts_are_summed_apart() {
    let moving = [Reading::Low, Reading::High, Reading::LowAndHigh, Reading::LowAndHigh];
    check(3, Kind::Single, &FP32_WEIGHTS, &moving.map(|part| (Format::F32, part)));
}

#[test]
fn bytes_lose_their_zero_points() {
    let bytes = [0, 128, 255].map(|zero| (Format::U8, Reading::Less(zero)));
    check(4, Kind::Single, &bytes, &bytes);
}

#[test]
fn double_rows_round_each_pair() {
    let formats = values([Format::E4m3, Format::E4m3Fn, Format::E5m2]);
    check(5, Kind::Pair, &formats, &formats);
}

#[test]
fn microscaled_products_round_each_quad_and_interleave_blocks() {
    let formats = values([Format::E4m3Fn, Format::E5m2, Format::E2m1]);
    check(6, Kind::Quad, &formats, &formats);
    check(7, Kind::Quad, &formats[2..], &formats[2..]);
}

#[test]
fn tags_choose_the_moving_values() {
    let formats = values([Format::Bf16, Format::Bf16, Format::F16, Format::E5m2]);
    check(8, Kind::Choice, &formats, &formats);
    check(9, Kind::Choice, &FP32_WEIGHTS, &[(Format::F32, Reading::LowAndHigh)]);
}

fn single_row<'a>(memory: &'a [Row], offsets: &'a [u32], format: Format) -> Operand<'a> {
    Operand { data: [Elements { memory, offsets }; 4], rows: 1, format, reading: Reading::Value, cell: Cell::Single }
}

/// What PSUM's first lane holds after a product.
fn first_column(simd: Simd, weights: &Operand, moving: &Operand) -> Vec<u32> {
    let (mut array, mut psum) = (Array::default(), vec![Row::ZERO; moving.elements()]);
    array.load(simd, weights, 0, 0);
    let offsets: Vec<_> = (0..psum.len() as u32).map(|element| 4 * element).collect();
    let mut banks = Banks::new(0);
    let columns = Columns { quadrant: 0, lanes: 1, memory: &mut psum, offsets: &offsets, state: banks.state() };
    Product { simd, array: &array, first_rows: 0, moving, store: Store::F32 }.run(&mut [columns]);
    psum.iter().map(|row| row.0[0]).collect()
}

#[test]
fn every_fp8_code_is_multiplied_at_each_place_in_a_word() {
    let one = [Row::splat(0x3f80)];
    for format in [Format::E3m4, Format::E4m3, Format::E4m3Fn, Format::E5m2] {
        for (code, place) in (0..=255).flat_map(|code| (0..4).map(move |place| (code, place))) {
            let word = [Row::splat(code << (8 * place))];
            // Whole quadrants are widened in another way than single rows.
            for (simd, rows) in Simd::available().into_iter().flat_map(|simd| [(simd, 1), (simd, 128)]) {
                let mut wanted = [0; 4];
                wanted[place] = canonical(rows as f32 * format.decode(code.into()) + 0.0);
                let weights = Operand { rows, ..single_row(&one, &[0], Format::Bf16) };
                let moving = Operand { rows, ..single_row(&word, &[0, 1, 2, 3], format) };
                assert_eq!(first_column(simd, &weights, &moving), wanted, "{simd:?} {format:?} {code:#x} {rows}");
            }
        }
    }
}

#[test]
fn a_sum_of_negative_zeros_is_positive() {
    let (minus_one, zero) = ([Row::splat(0xbf80)], [Row::ZERO]);
    for (simd, rows) in Simd::available().into_iter().flat_map(|simd| [(simd, 32), (simd, 128)]) {
        let [weights, moving] = [&minus_one, &zero].map(|it| Operand { rows, ..single_row(it, &[0], Format::Bf16) });
        assert_eq!(first_column(simd, &weights, &moving), [0], "{simd:?} {rows}");
    }
}

/// Streams `moving` through one row whose weights are all 1, into the first `lanes` of `memory`.
fn stream(simd: Simd, store: Store, moving: &[f32], lanes: usize, memory: &mut [Row], banks: &mut Banks) {
    let (one, sources): (_, Vec<_>) =
        ([Row::splat(1f32.to_bits())], moving.iter().map(|x| Row::splat(x.to_bits())).collect());
    let [words, offsets] =
        [4, store.bytes()].map(|size| (0..moving.len()).map(|n| (n * size) as u32).collect::<Vec<_>>());
    let operand = |memory, offsets, reading| Operand { reading, ..single_row(memory, offsets, Format::F32) };
    let mut array = Array::default();
    array.load(simd, &operand(&one, &[0; 32], Reading::High), 0, 0);
    let moving = &operand(&sources, &words, Reading::LowAndHigh);
    let columns = Columns { quadrant: 0, lanes, memory, offsets: &offsets, state: banks.state() };
    Product { simd, array: &array, first_rows: 0, moving, store }.run(&mut [columns]);
}

#[test]
fn results_add_only_to_marked_lanes() {
    for simd in Simd::available() {
        for (store, format) in [(Store::F32, Format::F32), (Store::I32, Format::I32), (Store::Bf16, Format::Bf16)] {
            let code = |value| format.encode(value, Overflow::Infinity) as u32;
            let (mut memory, mut state) = ([Row::splat(code(100.0))], Banks::new(0));
            for (value, lanes) in [(1.0, 5), (2.0, 3), (-8.0, 20)] {
                stream(simd, store, &[value], lanes, &mut memory, &mut state);
            }
            let wanted =
                |lane| [(3, -5.0), (5, -7.0), (20, -8.0), (32, 100.0)].into_iter().find(|(end, _)| lane < *end);
            assert_eq!(memory[0], Row::from_fn(|lane| code(wanted(lane).unwrap().1)), "{simd:?} {store:?}");
        }
    }
}

#[test]
fn stochastic_rounding_is_unbiased_and_the_same_at_every_level() {
    // Three tenths of the way from 1 to the next bf16.
    let moving = [1.0 + 0.3 / 128.0; 2048];
    let round = |simd| {
        let mut memory = vec![Row::ZERO; moving.len() / 2];
        stream(simd, Store::StochasticBf16, &moving, 32, &mut memory, &mut Banks::new(5));
        memory
    };
    let memory = round(Simd::PORTABLE);
    let codes: &[u16] = bytemuck::cast_slice(&memory);
    assert!(codes.iter().all(|code| [0x3f80, 0x3f81].contains(code)));
    let share_up = codes.iter().filter(|&&code| code == 0x3f81).count() as f64 / codes.len() as f64;
    // Four standard deviations.
    assert!((share_up - 0.3).abs() < 0.0072, "{share_up}");
    assert!(Simd::available().into_iter().all(|simd| round(simd) == memory));
}

#[test]
fn each_block_is_scaled_by_its_largest_value() {
    let random = &mut Random(10);
    for centre in [0, 20, 127, -118, -128, -200] {
        let mut value = |_| Format::Bf16.decode(random.code(Format::Bf16, centre, true)).to_bits();
        let input: Vec<_> = (0..40).map(|_| Row::from_fn(&mut value)).collect();
        for simd in Simd::available() {
            let (mut values, mut scales) = (input.clone(), [Row::ZERO; 10]);
            quantize(simd, &mut values, 7, &mut scales, 4);
            for (quad, group) in (0..10).flat_map(|quad| (0..4).map(move |group| (quad, group))) {
                let block = |rows: &[Row]| -> Vec<f64> {
                    rows[4 * quad..][..4]
                        .iter()
                        .flat_map(|row| &row.floats()[8 * group..][..8])
                        .map(|&x| x.into())
                        .collect()
                };
                let (before, byte) = (block(&input), scales[quad].0[4 + group]);
                if before.iter().any(|value| !value.is_finite()) {
                    assert_eq!(byte, 0xff);
                    continue;
                }
                let largest = before.iter().fold(0.0, |most, value| value.abs().max(most));
                let exponent = (largest.log2().floor() - 7.0).max(-127.0);
                assert_eq!(f64::from(byte), exponent + 127.0);
                assert_eq!(block(&values), before.iter().map(|value| value / exponent.exp2()).collect::<Vec<_>>());
            }
        }
    }
}
