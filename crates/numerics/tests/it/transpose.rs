use std::panic::catch_unwind;

use hadal_numerics::transpose::{Runs, flat_to_rows, rows_to_flat, transpose};
use hadal_numerics::{Row, Simd};

#[test]
fn words_reach_their_lanes_and_come_back() {
    let flat: Vec<u8> = (0..40_000u32).map(|i| (i.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let shapes = [(0..32, 0, 1024), (3..22, 1, 601), (8..32, 30_002, -1100), (5..6, 7, 0)];
    for (simd, (lanes, start, step)) in Simd::available().into_iter().flat_map(|s| shapes.clone().map(|x| (s, x))) {
        for words in [1, 7, 8, 13, 129, 150] {
            let runs = Runs { lanes: lanes.clone(), start, step };
            let (mut rows, mut wanted_rows) = (vec![Row::splat(9); words], vec![Row::splat(9); words]);
            let (mut back, mut wanted_back) = (vec![0; flat.len()], vec![0; flat.len()]);
            for (lane, word) in lanes.clone().flat_map(|lane| (0..words).map(move |word| (lane, word))) {
                let at = start.wrapping_add_signed((lane - lanes.start) as isize * step) + 4 * word;
                wanted_rows[word].0[lane] = u32::from_le_bytes(flat[at..at + 4].try_into().unwrap());
                wanted_back[at..at + 4].copy_from_slice(&flat[at..at + 4]);
            }
            flat_to_rows(simd, &flat, &runs, &mut rows);
            rows_to_flat(simd, &rows, &mut back, &runs);
            assert!(rows == wanted_rows && back == wanted_back, "{simd:?} {runs:?} {words}");
        }
    }
}

#[test]
fn rows_become_lanes() {
    let from: Vec<_> = (0..32).map(|row| Row::from_fn(|lane| (100 * row + lane) as u32)).collect();
    for simd in Simd::available() {
        for (rows, lanes) in [(32, 32), (32, 9), (17, 32)] {
            let mut to = vec![Row::splat(9999); lanes];
            transpose(simd, &from[..rows], &mut to);
            let wanted = |lane| Row::from_fn(|row| if row < rows { from[row].0[lane] } else { 9999 });
            assert!(to == Vec::from_iter((0..lanes).map(wanted)), "{simd:?} {rows} {lanes}");
        }
    }
}

#[test]
fn runs_whose_offsets_wrap_are_refused() {
    // In the first two, the last lane wraps around to the first, and those between them are far outside.
    let cases = [(0..9, 0, 1 << 61), (0..17, 64, isize::MIN), (0..8, 64, -32), (0..8, usize::MAX, 32), (0..33, 0, 0)];
    for (simd, (lanes, start, step)) in Simd::available().into_iter().flat_map(|s| cases.clone().map(|x| (s, x))) {
        let runs = Runs { lanes, start, step };
        let read = catch_unwind(|| flat_to_rows(simd, &[0; 1024], &runs, &mut [Row::ZERO; 8]));
        let write = catch_unwind(|| rows_to_flat(simd, &[Row::ZERO; 8], &mut [0; 1024], &runs));
        for outcome in [read, write] {
            assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"runs outside their memory"), "{simd:?} {runs:?}");
        }
    }
}
