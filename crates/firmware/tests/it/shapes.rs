//! Dispatch sequences, and what a diff may conclude from them.

use crate::container::Images;
use crate::image::{DISPATCH_LOG, Image};
use crate::{check, diff, inspect};

const BUNDLE: &str = "4f 80 a0 80 11 c3 20 21";

/// Adds a variant whose dispatch `write` puts at 0x2f07, after a log call if it is DEBUG.
fn add(images: &mut Images, stem: &str, write: impl FnOnce(&mut Image, &mut Image)) {
    let (mut code, mut data) = (Image::zeros(0x4000).booting(0x1f8, 0x90), Image::data(0x1000));
    if stem.ends_with("DEBUG") {
        data.at(0xf00).log(DISPATCH_LOG);
        code.at(0x2efe).log_call(0xf00, 0x3800);
    }
    write(code.at(0x2f07), &mut data);
    images.variant(stem, "IRAM", &code.bytes, &data.bytes);
}

fn chain(opcodes: &[u32]) -> impl FnOnce(&mut Image, &mut Image) {
    |code, _| _ = code.chain(opcodes, [2, 3], 0x3000)
}

#[test]
fn the_published_table_sequence_gives_its_opcodes_and_a_moved_default_is_noticed() {
    let mut images = Images::default();
    for (stem, default) in [("MARIANA_NX_DVE_DEBUG", 0x31e3), ("MARIANA_PLUS_NX_DVE_DEBUG", 0x3258)] {
        add(&mut images, stem, |code, data| {
            code.hex("28 21 22 c2 d0 32 a0 ba 27 b3 02").j(default).hex("34 08 00 34 00 08 30 22 a0 28 02").jx(2);
            data.at(0x800).words([default; 187]).at(0x800).words([0x3000]).at(0x800 + 4 * 186).words([0x3010; 2]);
        });
    }
    let library = images.library();
    check!(inspect(&library, "MARIANA/DVE"),
        "/opcodes": [0x30, 0xea], "/dispatch/sites/0/table/bias": 0x30, "/dispatch/sites/0/table/default": 0x31e3,
    );
    check!(diff(&library, "MARIANA/DVE", "MARIANA_PLUS/DVE"), "/tables/0/only_default_moved": true, "/tables/0/uniform": null);
}

#[test]
fn a_table_without_a_bias_gives_slots_and_no_opcodes() {
    let mut images = Images::default();
    add(&mut images, "MARIANA_NX_PE_PERF", |code, data| {
        code.hex("0c 53 27 b3 02").j(0x3100).hex("34 08 00 34 18 02 30 22 a0 28 02").jx(2);
        data.at(0x218).words([0x3000, 0x3100, 0x3010, 0x3020, 0x3100, 0x3030]);
    });
    check!(inspect(&images.library(), "MARIANA/PE"), "/dispatch/style": "table", "/dispatch/slots": [0, 2, 3, 5], "/opcodes": null);
}

#[test]
fn an_opcode_that_a_bundle_hides_is_not_removed() {
    let mut images = Images::default();
    add(&mut images, "CAYMAN_NX_PE_DEBUG", chain(&[1, 9, 2]));
    add(&mut images, "MARIANA_NX_PE_DEBUG", |code, _| {
        code.hex(BUNDLE).hex("66 12 02").j(0x3000).hex(BUNDLE).hex("37 92 02").j(0x3000).hex("66 22 02").j(0x3000);
    });
    let library = images.library();
    check!(inspect(&library, "MARIANA/PE"), "/opcodes": [1, 2], "/dispatch/sites/0/hidden_arms": 1);
    check!(diff(&library, "CAYMAN/PE", "MARIANA/PE"), "/opcodes/observable": false, "/opcodes/removed": []);
}

#[test]
fn a_dispatch_found_by_shape_counts_only_if_that_search_is_right_where_it_can_be_checked() {
    for (old_perf, removed) in [([1, 2, 3, 4, 5], &[5][..]), ([11, 12, 13, 14, 15], &[])] {
        let mut images = Images::default();
        add(&mut images, "MARIANA_NX_PE_DEBUG", chain(&[1, 2, 3, 4, 5]));
        add(&mut images, "MARIANA_NX_PE_PERF", chain(&old_perf));
        add(&mut images, "MAVERICK_NX_PE_PERF", chain(&old_perf[..4]));
        let diff = diff(&images.library(), "MARIANA/PE", "MAVERICK/PE");
        check!(diff, "/opcodes/observable": (!removed.is_empty()), "/opcodes/removed": removed, "/opcodes/added": []);
    }
}

#[test]
fn one_comparison_after_the_log_call_is_not_the_dispatch() {
    let mut images = Images::default();
    add(&mut images, "MARIANA_NX_PE_DEBUG", |code, _| {
        code.chain(&[7], [4, 3], 0x3000).at(0x2000).chain(&[1, 2, 0x55, 0xa1], [2, 3], 0x3000);
    });
    let inspection = inspect(&images.library(), "MARIANA/PE");
    check!(inspection, "/opcodes": [1, 2, 0x55, 0xa1], "/dispatch/anchored": false, "/roster/only_in_firmware": [0x55]);
}

#[test]
fn shifted_code_keeps_its_similarity_at_any_offset() {
    let body = Image::noise(0x8000, 1).bytes;
    let mut images = Images::default();
    for (stem, start) in [("SUNDA_NX_SP_RELEASE", 0x210), ("CAYMAN_NX_SP_PERF", 0x217)] {
        images.variant(stem, "IRAM", &Image::zeros(0x8220).booting(0x1dc, 0x90).at(start).put(&body).bytes, &[]);
    }
    let code = &diff(&images.library(), "SUNDA/SP", "CAYMAN/SP")["images"][0];
    assert!(code["block_similarity"].as_f64().unwrap() < 0.02, "{code}");
    assert!(code["shifted_similarity"].as_f64().unwrap() > 0.99, "{code}");
}
