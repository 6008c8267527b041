//! Strings whose presence shows that a feature was built in.

use std::collections::BTreeMap;

use memchr::memmem;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Marker {
    pub kind: &'static str,
    pub text: String,
}

pub(crate) const SELF_NAME: &str = "self_name";

/// Markers that are counted as they stand.
const FIXED: &[(&str, &[&str])] = &[
    (
        "dge_fast_path",
        &[
            "dge_decode_fast.cpp",
            "dge_reshape_memcopy_transpose_fast",
            "tensor_reshape_transpose_sb2sb",
            "wait_for_credit",
        ],
    ),
    ("dge_older", &["S: push REGWRITE to DMA[%d]"]),
    ("dge_shared", &["dge_shape"]),
    ("narrow_dtype", &["FP4", "CPTC", "MXTENSOR", "SFP8", "fp8_e", "proc_4bit", "QuantizeMx"]),
    ("source", &["cayman/seq/", "translate_cayman+.hpp", "addr_bits.hpp"]),
    ("fetch_mode", &["NX in HW Decode mode", "NX in Sunda mode"]),
    ("fault", &["Bad Opcode(0x%x)", "Illegal Instruction", "FP Error", "Int Div Zero"]),
    ("identity", &["engine_base_addr=", "engine_idx=%u"]),
];

/// Markers that are the word after a prefix.
const PREFIXED: [(&str, &str); 3] =
    [(SELF_NAME, ": BEGIN on "), ("erratum", ": Applying patch for "), ("dtype", "NEURON_ISA_TPB_DTYPE_")];
const LONGEST_WORD: usize = 80;

/// How often each marker occurs in a data image; those that do not are left out.
pub(crate) fn count(data: &[u8]) -> BTreeMap<Marker, usize> {
    let mut counts = BTreeMap::new();
    let mut add = |kind, text: String| *counts.entry(Marker { kind, text }).or_default() += 1;
    for (kind, texts) in FIXED {
        for text in *texts {
            memmem::find_iter(data, text).for_each(|_| add(kind, text.to_string()));
        }
    }
    for (kind, prefix) in PREFIXED {
        for at in memmem::find_iter(data, prefix) {
            let rest = data[at + prefix.len()..].iter().take(LONGEST_WORD).map(|byte| char::from(*byte));
            let word: String = rest.take_while(|c| c.is_ascii_alphanumeric() || "_-".contains(*c)).collect();
            if !word.is_empty() {
                add(kind, word);
            }
        }
    }
    counts
}

/// Every kind of marker, so that a report can say which are absent.
pub(crate) fn kinds() -> impl Iterator<Item = &'static str> {
    PREFIXED.iter().map(|(kind, _)| *kind).chain(FIXED.iter().map(|(kind, _)| *kind))
}
