//! The three files of a set of tables.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::{Error, Function};
use crate::subnormal::mul_add;

/// The buckets that a control entry can point at.
pub(super) const BUCKETS: usize = 1 << 11;
/// The size of a control entry in the files of AWS's compiler. Only its first word is used.
pub(super) const CONTROL_BYTES: usize = 32;

/// The contents of a set's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Files {
    /// `<set>.json`.
    pub profile: Vec<u8>,
    /// `<set>_bkt.bin`.
    pub buckets: Vec<u8>,
    /// `<set>_ctrl.bin`.
    pub control: Vec<u8>,
}

/// A cubic around a centre.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(32))]
pub(super) struct Bucket {
    /// From the constant term up.
    pub coefficients: [f32; 4],
    pub centre: f32,
    /// Zeros in a file. A parsed set has the centre three times more, or NaNs if a coefficient is subnormal or not
    /// finite. A kernel thus learns of such buckets by the one test that also finds such inputs.
    usual_centres: [f32; 3],
}

impl Bucket {
    pub const fn new(coefficients: [f32; 4], centre: f32) -> Self {
        Self { coefficients, centre, usual_centres: [0.0; 3] }
    }

    fn parse(bytes: &[u8]) -> Self {
        let bucket: Self = bytemuck::pod_read_unaligned(bytes);
        let is_usual = bucket.coefficients.iter().all(|&it| it == 0.0 || it.is_normal());
        Self { usual_centres: [if is_usual { bucket.centre } else { f32::NAN }; 3], ..bucket }
    }

    /// Three fused steps, which is the only form that matches silicon.
    #[inline(always)]
    pub fn at(&self, input: f32) -> f32 {
        let ([d0, d1, d2, d3], t) = (self.coefficients, input - self.centre);
        t.mul_add(t.mul_add(t.mul_add(d3, d2), d1), d0)
    }

    /// The same bits, without the host's penalty for subnormals.
    #[inline(always)]
    pub fn in_f64_at(&self, input: f32) -> f32 {
        let [d0, d1, d2, d3] = self.coefficients;
        cubics_in_f64([[d0], [d1], [d2], [d3]], [input - self.centre])[0]
    }
}

/// The cubics of several lanes, each at a distance `t` from its centre, without the host's penalty for subnormals.
#[inline(always)]
pub(super) fn cubics_in_f64<const N: usize>([d0, d1, d2, d3]: [[f32; N]; 4], mut t: [f32; N]) -> [f32; N] {
    for (lane, t) in t.iter_mut().enumerate() {
        *t = mul_add(*t, mul_add(*t, mul_add(*t, d3[lane], d2[lane]), d1[lane]), d0[lane]);
    }
    t
}

/// Says which mantissa bits choose among the buckets of one sign and exponent.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Control {
    pub base: u32,
    pub shift: u32,
    pub width: u32,
}

impl Control {
    pub fn decode(word: u32) -> Self {
        Self { base: word & 0x7ff, shift: word >> 11 & 0x1f, width: word >> 16 & 0xf }
    }

    pub fn encode(self) -> u32 {
        self.base | self.shift << 11 | self.width << 16
    }
}

/// `<set>.json`.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Profile {
    pub profile_meta_data: Vec<Record>,
    pub bkt_entry_cnt: Option<usize>,
    pub ctl_entry_cnt: Option<usize>,
}

/// One function. Floats are stored as their bits.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Record {
    #[serde(default)]
    pub func_name: String,
    pub func_id: u32,
    pub fzero_result: u32,
    pub fnan_result: u32,
    pub fpinf_result: u32,
    pub fninf_result: u32,
    pub symmetry_opt_en: u8,
    pub symmetry_opt_use_neg_region: u8,
    pub sym_invert_sign_point: u8,
    pub symmetry_point: u32,
    pub exp_offset: i32,
    pub pwl_control_base_pos: u32,
    pub pwl_control_base_neg: u32,
    pub small_pos_signal_exp_threshold: u32,
    pub small_neg_signal_exp_threshold: u32,
    pub pos_small_signal_pwl_control: u32,
    pub neg_small_signal_pwl_control: u32,
    pub large_pos_signal_exp_threshold: u32,
    pub large_neg_signal_exp_threshold: u32,
    pub large_pos_signal_mantissa_threshold: u32,
    pub large_neg_signal_mantissa_threshold: u32,
    pub pos_large_signal_pwl_control: u32,
    pub neg_large_signal_pwl_control: u32,
    #[serde(default)]
    pub use_multipass: bool,
}

/// The part of a [`Record`] for inputs of one sign.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Side {
    /// The control entry of the lowest exponent.
    pub control: u32,
    /// The biased exponent below which `small_bucket` applies.
    pub small_below: u32,
    pub small_bucket: u32,
    /// The bits of the magnitude from which `large_bucket` applies.
    pub large_from: u32,
    pub large_bucket: u32,
}

impl Record {
    /// The positive side, then the negative.
    pub fn sides(&self) -> [Side; 2] {
        let magnitude = |exponent: u32, mantissa: u32| (exponent.min(0xff) << 23) + mantissa.min(1 << 23);
        let positive = Side {
            control: self.pwl_control_base_pos,
            small_below: self.small_pos_signal_exp_threshold,
            small_bucket: self.pos_small_signal_pwl_control,
            large_from: magnitude(self.large_pos_signal_exp_threshold, self.large_pos_signal_mantissa_threshold),
            large_bucket: self.pos_large_signal_pwl_control,
        };
        let negative = Side {
            control: self.pwl_control_base_neg,
            small_below: self.small_neg_signal_exp_threshold,
            small_bucket: self.neg_small_signal_pwl_control,
            large_from: magnitude(self.large_neg_signal_exp_threshold, self.large_neg_signal_mantissa_threshold),
            large_bucket: self.neg_large_signal_pwl_control,
        };
        [positive, negative]
    }

    pub fn with_sides([positive, negative]: [Side; 2]) -> Self {
        Self {
            pwl_control_base_pos: positive.control,
            pwl_control_base_neg: negative.control,
            small_pos_signal_exp_threshold: positive.small_below,
            small_neg_signal_exp_threshold: negative.small_below,
            pos_small_signal_pwl_control: positive.small_bucket,
            neg_small_signal_pwl_control: negative.small_bucket,
            large_pos_signal_exp_threshold: positive.large_from >> 23,
            large_neg_signal_exp_threshold: negative.large_from >> 23,
            large_pos_signal_mantissa_threshold: positive.large_from & 0x7f_ffff,
            large_neg_signal_mantissa_threshold: negative.large_from & 0x7f_ffff,
            pos_large_signal_pwl_control: positive.large_bucket,
            neg_large_signal_pwl_control: negative.large_bucket,
            ..Self::default()
        }
    }
}

/// A set of tables, read but not yet prepared for evaluation.
#[derive(Debug)]
pub struct Set {
    records: Vec<Record>,
    pub(super) buckets: std::sync::Arc<[Bucket]>,
    pub(super) control: Vec<Control>,
}

impl Set {
    /// Reads the contents of `<set>.json`, `<set>_bkt.bin` and `<set>_ctrl.bin`.
    pub fn parse(profile: &[u8], buckets: &[u8], control: &[u8]) -> Result<Self, Error> {
        let profile: Profile = serde_json::from_slice(profile.strip_prefix("\u{feff}".as_bytes()).unwrap_or(profile))
            .map_err(|cause| Error::Malformed(format!("bad JSON: {cause}")))?;
        let stride = profile.ctl_entry_cnt.and_then(|count| control.len().checked_div(count)).unwrap_or(CONTROL_BYTES);
        if stride < size_of::<u32>() || !control.len().is_multiple_of(stride) {
            return Err(Error::Malformed(format!("{} bytes are not its control entries", control.len())));
        }
        let word = |entry: &[u8]| Control::decode(bytemuck::pod_read_unaligned(&entry[..size_of::<u32>()]));
        // No index reaches further than this, whatever the file holds.
        let buckets = buckets.chunks_exact(size_of::<Bucket>()).take(BUCKETS + (1 << 15));
        Ok(Self {
            records: profile.profile_meta_data,
            buckets: buckets.map(Bucket::parse).collect(),
            control: control.chunks_exact(stride).map(word).collect(),
        })
    }

    /// The ids of its functions.
    pub fn ids(&self) -> impl Iterator<Item = u8> {
        self.records.iter().filter_map(|record| record.func_id.try_into().ok())
    }

    /// Checks and prepares one function, if the set has it.
    pub fn function(&self, id: u8) -> Option<Result<Function, Error>> {
        let record = self.records.iter().find(|record| record.func_id == u32::from(id))?;
        Some(Function::new(self, record))
    }
}
