//! The choice of instruction set, made at run time.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::LazyLock;

use crate::Row;

/// An instruction set that this host is known to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd {
    level: Level,
    /// Whether it multiplies and adds pairs of bf16 values in one instruction.
    has_pairs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Portable,
    /// With FMA and F16C.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// F, BW, DQ and VL, on top of all that `Avx2` has.
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Simd {
    /// Plain Rust, for any host.
    pub const PORTABLE: Self = Self { level: Level::Portable, has_pairs: false };

    /// The instruction sets of this host, slowest first.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") {
                let wide = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
                let levels = [Level::Portable, Level::Avx2].into_iter().chain(wide.then_some(Level::Avx512));
                let mut all = Vec::from_iter(levels.map(|level| Self { level, has_pairs: false }));
                if wide && has!("avx512bf16") {
                    let place = if is_amd() { all.len() } else { all.len() - 1 };
                    all.insert(place, Self { level: Level::Avx512, has_pairs: true });
                }
                return all;
            }
        }
        vec![Self::PORTABLE]
    }

    /// The fastest instruction set of this host, or the one of them that `HADAL_SIMD` names.
    pub fn best() -> Self {
        static BEST: LazyLock<Simd> = LazyLock::new(|| {
            let (available, wanted) = (Simd::available(), std::env::var("HADAL_SIMD").unwrap_or_default());
            let named = available.iter().find(|simd| simd.name().eq_ignore_ascii_case(&wanted));
            named.or(available.last()).copied().unwrap_or(Simd::PORTABLE)
        });
        *BEST
    }

    /// `portable`, `avx2`, `avx512` or `avx512bf16`.
    pub fn name(self) -> &'static str {
        match self.level {
            _ if self.has_pairs => "avx512bf16",
            Level::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "avx512",
        }
    }

    pub(crate) fn level(self) -> Level {
        self.level
    }

    pub(crate) fn has_pairs(self) -> bool {
        self.has_pairs
    }

    /// Runs `kernel` compiled for this instruction set. That reaches only code which is inlined, so the closure and
    /// all that it calls need `#[inline(always)]`.
    #[inline(always)]
    pub fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        match self.level {
            Level::Portable => kernel(),
            // SAFETY: only `available` makes this level, having detected its features.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { with_avx2(kernel) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { with_avx512(kernel) },
        }
    }
}

/// AMD's processors take a pair of bf16 products in the time of one FMA. On Intel's, two FMAs are quicker.
#[cfg(target_arch = "x86_64")]
fn is_amd() -> bool {
    std::arch::x86_64::__cpuid(0).ebx == u32::from_le_bytes(*b"Auth")
}

const CACHE_LINE: usize = 64;

/// Asks the host to bring a line into its second-level cache.
#[inline(always)]
pub(crate) fn prefetch(_line: *const u8) {
    // SAFETY: a prefetch may name any address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_line.cast());
    }
}

/// Likewise for some rows, counted from `origin`.
#[inline(always)]
pub(crate) fn prefetch_rows(origin: *const Row, rows: Range<usize>) {
    let start = origin.wrapping_add(rows.start).cast::<u8>();
    for line in 0..(rows.end - rows.start) * size_of::<Row>() / CACHE_LINE {
        prefetch(start.wrapping_add(line * CACHE_LINE));
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c")]
fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")]
fn with_avx512<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}
