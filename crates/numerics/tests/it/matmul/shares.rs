//! Products over several whole quadrants of columns, which go straight to PSUM and which threads can share.

use hadal_numerics::matmul::{Array, Columns, Product, Reading, Share, Store};
use hadal_numerics::{Format, Row, Simd, canonical};

use super::{Banks, Kind, Random, Side, model};

/// Rows for each quadrant of PSUM.
pub type Psum = Vec<Vec<Row>>;

pub fn exact_sums(weights: &Side, moving: &Side) -> Psum {
    let tags = vec![vec![Row::ZERO; weights.offsets.len()]; 4];
    let sum = |column, element| canonical(model(weights, moving, moving.reading, &tags, column, element));
    let quadrant = |at: usize| (0..moving.offsets.len()).map(|n| Row::from_fn(|m| sum(32 * at + m, n))).collect();
    (0..weights.offsets.len() / 32).map(quadrant).collect()
}

pub fn columns<'a>(psum: &'a mut Psum, states: &'a mut [Banks], offsets: &'a [u32]) -> Vec<Columns<'a>> {
    (psum.iter_mut().zip(states).enumerate())
        .map(|(quadrant, (memory, state))| Columns { quadrant, lanes: 32, memory, offsets, state: state.state() })
        .collect()
}

#[test]
fn whole_quadrants_are_stored_and_then_added_to() {
    const ODD_NAN: u32 = 0xffc0_0001;
    let (random, value) = (&mut Random(12), |format| [(format, Reading::Value); 2]);
    let cases = [
        (Kind::Single, value(Format::Bf16), 128, 0),
        (Kind::Single, value(Format::Bf16), 33, -70),
        (Kind::Single, value(Format::F16), 70, 0),
        (Kind::Single, value(Format::F16), 128, 0),
        (Kind::Single, value(Format::E4m3), 128, 0),
        (Kind::Single, value(Format::E5m2), 7, 0),
        (Kind::Single, [(Format::F32, Reading::High), (Format::F32, Reading::LowAndHigh)], 40, 0),
        (Kind::Quad, value(Format::E2m1), 32, 0),
    ];
    for (kind, formats, rows, centre) in cases {
        // Three quadrants take a wide tile and a narrow one. The elements are whole tiles and an odd rest.
        let weights = Side::new(random, kind, [rows, 96], formats[0], centre);
        let moving = Side::new(random, kind, [rows, 37], formats[1], centre);
        let mut once = exact_sums(&weights, &moving);
        let twice_in = |row: &Row| Row::from_fn(|lane| canonical(2.0 * row.floats()[lane]));
        let mut twice: Psum = once.iter().map(|rows| rows.iter().map(twice_in).collect()).collect();
        twice[1][5] = Row::splat(canonical(f32::NAN));
        once.iter_mut().chain(&mut twice).for_each(|rows| rows.push(Row::splat(7)));
        let offsets: Vec<_> = (0..37).map(|element| 4 * element).collect();
        for simd in Simd::available() {
            let (mut array, mut states) = (Array::default(), vec![Banks::new(0); 3]);
            array.load(simd, &weights.operand(), 0, 0);
            let product = Product { simd, array: &array, first_rows: 0, moving: &moving.operand(), store: Store::F32 };
            let mut psum = vec![vec![Row::splat(7); 38]; 3];
            product.run(&mut columns(&mut psum, &mut states, &offsets));
            assert!(psum == once, "{simd:?} {formats:?} {rows}");
            psum[1][5] = Row::splat(ODD_NAN);
            product.run(&mut columns(&mut psum, &mut states, &offsets));
            assert!(psum == twice, "{simd:?} {formats:?} {rows}");
        }
    }
}

/// What a product of 128 columns leaves in PSUM, in two shares that `run` is given.
fn in_shares(product: &Product, offsets: &[u32], run: impl Fn(&[Share])) -> Psum {
    let (mut psum, mut states) = (vec![vec![Row::ZERO; offsets.len()]; 4], vec![Banks::new(1); 4]);
    let mut columns = columns(&mut psum, &mut states, offsets);
    run(&columns.chunks_mut(2).map(|columns| Share::new(product, columns)).collect::<Vec<_>>());
    psum
}

#[test]
fn a_thread_that_is_done_takes_only_elements_whose_order_is_free() {
    let (random, bf16, elements) = (&mut Random(11), (Format::Bf16, Reading::Value), 101);
    let [weights, moving] = [128, elements].map(|count| Side::new(random, Kind::Single, [128, count], bf16, 0));
    let (wanted, operand) = (exact_sums(&weights, &moving), moving.operand());
    let (apart, meeting): (Vec<_>, Vec<_>) = (0..elements as u32).map(|n| (4 * n, 4 * (n % 60))).unzip();
    for simd in Simd::available() {
        let mut array = Array::default();
        array.load(simd, &weights.operand(), 0, 0);
        let product = Product { simd, array: &array, first_rows: 0, moving: &operand, store: Store::F32 };
        assert!(in_shares(&product, &apart, |shares| product.run_shared(shares, 1)) == wanted, "{simd:?}");
        let together = |shares: &[Share]| {
            std::thread::scope(|scope| {
                scope.spawn(|| product.run_shared(shares, 0));
                product.run_shared(shares, 1);
            })
        };
        assert!(in_shares(&product, &apart, together) == wanted, "{simd:?}");
        for (store, offsets) in [(Store::F32, &meeting), (Store::StochasticBf16, &apart)] {
            let product = Product { store, ..product };
            let psum = in_shares(&product, offsets, |shares| product.run_shared(shares, 1));
            let is_written: Vec<_> = psum.iter().map(|rows| rows.iter().any(|row| *row != Row::ZERO)).collect();
            assert_eq!(is_written, [false, false, true, true], "{simd:?} {store:?}");
        }
    }
}
