//! Hadal's own tables, in the format of AWS's. They are not the chip's, and give other last bits.

use super::catalogue::{ALWAYS_ZERO, CATALOGUE, Definition, Half, IS_FINITE};
use super::files::{BUCKETS, Bucket, CONTROL_BYTES, Control, Profile, Record, Side};
use super::function::{INFINITY, SIGN};
use super::range::Reduction;
use super::{Error, Files};
use crate::{CANONICAL_NAN, canonical};

/// The error at which a run of buckets is fine enough.
const FINE: f64 = 4e-6;
/// Likewise where Hadal reduces the range instead. These buckets keep the files complete for any other reader.
const COARSE: f64 = 1e-2;
/// Below this power of two, one cubic serves a function that is smooth at zero.
const NEAR_ZERO: i32 = -6;
/// The most mantissa bits that choose a bucket.
const WIDEST: u32 = 9;

/// One set that holds the functions with these ids. An id that Hadal has no definition for is left out.
pub fn generate(ids: &[u8]) -> Result<Files, Error> {
    let (mut tables, mut records, mut sizes) = (Tables::default(), Vec::new(), Vec::new());
    for definition in CATALOGUE.iter().filter(|definition| ids.contains(&definition.id)) {
        let before = tables.buckets.len();
        records.push(tables.add(definition));
        sizes.push(format!("{} {}", definition.name, tables.buckets.len() - before));
    }
    if tables.buckets.len() > BUCKETS {
        return Err(Error::TooLarge(sizes.join(", ")));
    }
    let mut control = vec![0; tables.control.len() * CONTROL_BYTES];
    for (bytes, entry) in control.chunks_exact_mut(CONTROL_BYTES).zip(&tables.control) {
        bytes[..size_of::<u32>()].copy_from_slice(&entry.encode().to_le_bytes());
    }
    let profile = Profile {
        profile_meta_data: records,
        bkt_entry_cnt: Some(tables.buckets.len()),
        ctl_entry_cnt: Some(tables.control.len()),
    };
    let profile = serde_json::to_vec_pretty(&profile).map_err(|cause| Error::Malformed(cause.to_string()))?;
    Ok(Files { profile, buckets: bytemuck::cast_slice(&tables.buckets).to_vec(), control })
}

#[derive(Default)]
struct Tables {
    buckets: Vec<Bucket>,
    control: Vec<Control>,
}

impl Tables {
    fn add(&mut self, definition: &Definition) -> Record {
        let [positive, negative] = definition.halves;
        let lowest = if definition.reduction().is_some() { f32::MIN_EXP - 1 } else { NEAR_ZERO };
        let sides = [(positive, 1.0), (negative, -1.0)].map(|(half, sign)| self.side(definition, half, sign, lowest));
        let limit = |half, sign: f32| match half {
            Half::Exactly(cubic) | Half::Fitted(_, cubic) => canonical(limit(cubic, sign)),
            _ => canonical(definition.at(f64::INFINITY) as f32),
        };
        let highest = limit(positive, 1.0);
        let [nan, highest, lowest_limit] = match negative {
            _ if matches!(definition.id, IS_FINITE | ALWAYS_ZERO) => [0; 3],
            Half::Even => [CANONICAL_NAN, highest, highest],
            Half::Odd => [CANONICAL_NAN, highest, canonical(f32::from_bits(highest ^ SIGN))],
            _ => [CANONICAL_NAN, highest, limit(negative, -1.0)],
        };
        Record {
            func_name: definition.name.to_owned(),
            func_id: definition.id.into(),
            fzero_result: canonical(definition.at(0.0) as f32),
            fnan_result: nan,
            fpinf_result: highest,
            fninf_result: lowest_limit,
            symmetry_opt_en: matches!(negative, Half::Even | Half::Odd).into(),
            sym_invert_sign_point: matches!(negative, Half::Odd).into(),
            exp_offset: lowest,
            ..Record::with_sides(sides)
        }
    }

    fn side(&mut self, definition: &Definition, half: Half, sign: f64, lowest: i32) -> Side {
        let (small, end, large, reach) = match half {
            Half::Even | Half::Odd => return Side::default(),
            Half::Exactly(cubic) => {
                return Side { large_bucket: self.push(Bucket::new(cubic, 0.0)), ..Side::default() };
            }
            Half::Fitted(end, cubic) => (fit(definition, 0.0, sign * power_of_two(lowest)).0, end, cubic, i32::MAX),
            // A subnormal input counts as zero, and no finite one is large.
            Half::Everywhere(reach, _) => {
                let at_zero = Bucket::new([definition.at(0.0) as f32, 0.0, 0.0, 0.0], 0.0);
                (at_zero, f32::from_bits(INFINITY), [0.0; 4], reach)
            }
        };
        let control = self.control.len() as u32;
        let fine = definition.reduction().map_or(f32::MAX_EXP, Reduction::fine_exponents);
        for exponent in (lowest..f32::MAX_EXP).take_while(|&exponent| power_of_two(exponent) < end.into()) {
            let tolerance = match exponent {
                _ if (-fine..fine).contains(&exponent) => FINE,
                _ if (-reach..reach).contains(&exponent) => COARSE,
                _ => f64::INFINITY,
            };
            self.run(definition, sign * power_of_two(exponent), end.into(), tolerance);
        }
        Side {
            control,
            small_below: (lowest + 127) as u32,
            small_bucket: self.push(small),
            large_from: end.to_bits(),
            large_bucket: self.push(Bucket::new(large, 0.0)),
        }
    }

    /// Covers the inputs from `start` to twice that, below the magnitude `end`, with the fewest equal buckets.
    fn run(&mut self, definition: &Definition, start: f64, end: f64, tolerance: f64) {
        let base = self.buckets.len();
        for width in 0..=WIDEST {
            let edge = |index: u32| start + start * f64::from(index) / f64::from(1 << width);
            let indices = (0..1 << width).take_while(|&index| edge(index).abs() < end);
            let fits = indices.map(|index| fit(definition, edge(index), edge(index + 1)));
            let fine = fits.map(|(bucket, error)| (error <= tolerance || width == WIDEST).then_some(bucket));
            if let Some(buckets) = fine.collect::<Option<Vec<_>>>() {
                self.buckets.extend(buckets);
                return self.control.push(Control { base: base as u32, shift: 23 - width, width });
            }
        }
    }

    fn push(&mut self, bucket: Bucket) -> u32 {
        self.buckets.push(bucket);
        self.buckets.len() as u32 - 1
    }
}

fn power_of_two(exponent: i32) -> f64 {
    libm::scalbn(1.0, exponent)
}

/// What a cubic tends to as its input goes to the infinity of this sign.
fn limit(cubic: [f32; 4], sign: f32) -> f32 {
    match cubic.iter().rposition(|&coefficient| coefficient != 0.0) {
        None | Some(0) => cubic[0],
        Some(degree) => cubic[degree] * sign.powi(degree as i32) * f32::INFINITY,
    }
}

/// The best polynomial that fp32 can hold between two inputs, and its error. It is centred on an end and passes
/// through both, so round inputs give well-rounded results. Far from 1, only lower degrees have coefficients in range.
fn fit(definition: &Definition, near: f64, far: f64) -> (Bucket, f64) {
    // Centring on a root keeps the results beside it accurate.
    let (centre, span) = if definition.at(far) == 0.0 { (far, near - far) } else { (near, far - near) };
    let sample = |fraction: f64| definition.at(centre + fraction * span);
    let probes = [0.1, 0.5, 0.9].map(|fraction| (fraction * span, sample(fraction)));
    let through = |nodes: &[f64]| {
        let mut coefficients = [0.0; 4];
        let mut unit = 1.0;
        for (coefficient, exact) in coefficients.iter_mut().zip(interpolate(nodes, sample)) {
            (*coefficient, unit) = ((exact / unit) as f32, unit * span);
        }
        let [d0, d1, d2, d3] = coefficients.map(f64::from);
        let error = |(t, value): (f64, f64)| {
            let error = (d0 + t * (d1 + t * (d2 + t * d3)) - value).abs() / value.abs().max(definition.floor);
            if error.is_nan() { f64::INFINITY } else { error }
        };
        (Bucket::new(coefficients, centre as f32), probes.into_iter().map(error).fold(0.0, f64::max))
    };
    let cubic = through(&[0.0, 0.25, 0.75, 1.0]);
    if cubic.0.coefficients[3].is_normal() {
        return cubic;
    }
    let lower = [&[0.0, 0.5, 1.0][..], &[0.0, 1.0], &[0.0]].map(through);
    lower.into_iter().fold(cubic, |best, other| if other.1 < best.1 { other } else { best })
}

/// The coefficients, from the constant term up, of the polynomial that equals `value` at up to four nodes.
fn interpolate(nodes: &[f64], value: impl Fn(f64) -> f64) -> [f64; 4] {
    // Newton's divided differences, then multiplied out.
    let mut terms = [0.0; 4];
    terms.iter_mut().zip(nodes).for_each(|(term, &node)| *term = value(node));
    for order in 1..nodes.len() {
        for i in (order..nodes.len()).rev() {
            terms[i] = (terms[i] - terms[i - 1]) / (nodes[i] - nodes[i - order]);
        }
    }
    for node in (0..nodes.len() - 1).rev() {
        for i in node..nodes.len() - 1 {
            terms[i] -= nodes[node] * terms[i + 1];
        }
    }
    terms
}
