//! The three comparisons that the neuronx-gpsimd wiki publishes, on images that carry its facts.

use std::sync::LazyLock;

use hadal_firmware::Library;
use serde_json::{Value, json};

use crate::container::{Images, open};
use crate::image::{DISPATCH_LOG, Image, cam};
use crate::{check, diff, find, inspect};

const VARIANTS: [&str; 3] = ["PERF", "TEST", "DEBUG"];
const SHARED_HANDLERS: &str = "AluOp BRANCH BranchPrefetchHint Event_Semaphore EXT_BREAK Halt INS_BREAK INS_FL MOVE NOP \
    NOTIFY POLL_SEM Redirect SET_OM STRONG_ORDER TensorLoad TensorStore WRITE";
const DGE_FAST_PATH: [&str; 4] =
    ["dge_decode_fast.cpp", "dge_reshape_memcopy_transpose_fast", "tensor_reshape_transpose_sb2sb", "wait_for_credit"];
const CAYMAN_OPCODES: &str = "01-03 06 07 9f-ab b0-b3 b5 b8 bd";
const MARIANA_OPCODES: &str = "01-03 06-0a 9f-ab b0-b3 b5 b8 bd e4";
const CAYMAN_CAM: &str = "01-03 06 07 21-24 41-4c 4e 51-54 5e 67 68 a0-ab b1 b2 b8 bb bd";
const MARIANA_CAM: &str = "01-03 06 07 09 0a 9f a0-a3 a5 a7-ab b1 b2 e4";
const SRAM: u32 = 0x0410_0000;

fn numbers(ranges: &str) -> Vec<u32> {
    let number = |text| u32::from_str_radix(text, 16).unwrap();
    ranges.split(' ').flat_map(|range| number(&range[..2])..=number(&range[range.len() - 2..])).collect()
}

/// A data image with the strings that every engine of a generation has.
fn data(generation: &str, variant: &str, size: u32) -> Image {
    let mut data = Image::data(size);
    for dtype in ["UINT32", "INT32", "FP32"] {
        data.text(&format!("NEURON_ISA_TPB_DTYPE_{dtype}"));
    }
    if variant != "PERF" {
        data.text("dge_shape").text("cayman/seq/move.cpp");
        let own: &[_] = if generation == "MARIANA_PLUS" { &DGE_FAST_PATH } else { &[] };
        let has_address_bits = generation.starts_with("MARIANA");
        own.iter().chain(has_address_bits.then_some(&"addr_bits.hpp")).fold(&mut data, |data, text| data.text(text));
    }
    if variant == "DEBUG" {
        let faults = ["Bad Opcode(0x%x)", "Illegal Instruction", "NX in Sunda mode", "NX in HW Decode mode"];
        SHARED_HANDLERS.split(' ').chain(faults).fold(data.at(0x3000), Image::log);
        if generation != "MARIANA_PLUS" {
            data.log("push REGWRITE to DMA[%d]");
        }
        data.at(if generation == "CAYMAN" { 0x881 } else { 0x2f00 })
            .log(&format!("BEGIN on {}", generation.to_lowercase()));
    }
    data
}

fn pe_debug(generation: &str, code: &mut Image, data: &mut Image) {
    data.at(0x2e00).log("EngineNop");
    let table = |first: u32, last: u32| (0..16).map(move |index| first + 0x18 * index).chain([last]);
    let (line, logger, opcodes) = if generation == "CAYMAN" {
        data.at(0x814).words(table(0x3c44, 0x8e00));
        data.at(0x1a60).log("Ldweights").at(0x1a80).log("Matmul").at(0x1aa0).log("PeRegWrite");
        data.at(0x2350).log("LdTags").at(0x2370).log("MatmulSparse");
        (0x868, 0x154d4, CAYMAN_OPCODES)
    } else {
        data.at(0x814).words(if generation == "MARIANA" { table(0x3d78, 0x8bc4) } else { table(0x3d5c, 0x8ba8) });
        data.at(0x871).log("PeManageSeed(SAVE)").log("PeManageSeed(LOAD)");
        data.at(0x1ad0).log("Ldweights").at(0x1aef).put(b"T").log("Matmul").at(0x1b10).log("PeRegWrite");
        data.at(0x23c0).log("ConvLutLoad").at(0x23e0).log("PeManageSeed : micro-op : LdWeight");
        data.at(0x2407).log("PeManageSeed : micro-op : Matmul : is_load=%d").at(0x2470).log("LdweightsMX");
        data.at(0x248f).put(b"X").log("MatmulMX").at(0x24b0).log("LdTags").at(0x24cf).put(b"V").log("MatmulSparse");
        (0x858, 0x14f54, MARIANA_OPCODES)
    };
    data.at(line).log(DISPATCH_LOG);
    code.at(0x292b).log_call(line, logger).chain(&numbers(opcodes), [2, 3], 0x2baf);
    code.at(0x2e22).log_call(line, logger).hex("1d f0");
    code.at(0x364e).log_call(line, logger).chain(&numbers(opcodes), [2, 3], 0x38e5);
}

fn pe(images: &mut Images, generation: &str, sizes: [(u32, u32); 3]) {
    let is_cayman = generation == "CAYMAN";
    for ((variant, (code_size, data_size)), prefix) in VARIANTS.into_iter().zip(sizes).zip([0x212, 0xa2, 0xa2]) {
        let mut code = Image::noise(code_size, is_cayman.into());
        if generation == "MARIANA_PLUS" {
            code.bytes[prefix..].iter_mut().for_each(|byte| *byte ^= 0x55);
        }
        let mut code = code.booting(if is_cayman { 0x1dc } else { 0x1f8 }, 0x90);
        let mut data = data(generation, variant, data_size);
        if variant == "DEBUG" {
            pe_debug(generation, &mut code, &mut data);
        }
        images.variant(&format!("{generation}_NX_PE_{variant}"), "IRAM", &code.bytes, &data.bytes);
    }
    let (opcodes, words) = if is_cayman { (CAYMAN_CAM, 150) } else { (MARIANA_CAM, 59) };
    let mut table = Image::zeros(0x2000);
    (0..words).fold(&mut table, |table, word| table.at(word / 4 * 128 + word % 4 * 4).words([1]));
    table.at(0).hex("01 02 00 00 10 00 00 26 60 61 63 6f 66 67 6c 6d");
    images.add(format!("{generation}_NX_PE_PROF_CAM"), cam(&numbers(opcodes)));
    images.add(format!("{generation}_NX_PE_PROF_TABLE"), table.bytes);
}

fn sp(images: &mut Images) {
    let old = |size| Image::noise(size, 2).booting(0x1f8, 0x90);
    for (variant, (code_size, data_size)) in
        VARIANTS.into_iter().zip([(0x1c300, 0x3040), (0x1a8a0, 0x33a0), (0x1a3e0, 0x6660)])
    {
        let (mut code, mut data) = (old(code_size), data("MARIANA_PLUS", variant, data_size));
        if variant == "DEBUG" {
            let live = [
                (0, 0x293c),
                (4, 0x2945),
                (5, 0x2934),
                (6, 0x291c),
                (7, 0x2924),
                (8, 0x2965),
                (10, 0x2955),
                (11, 0x295d),
            ];
            data.at(0xb38).log(DISPATCH_LOG).at(0x800).words([0x298b; 161]);
            live.into_iter().fold(&mut data, |data, (slot, handler)| data.at(0x800 + 4 * slot).words([handler]));
            code.at(0x2863).log_call(0xb38, 0x15000).hex("30 22 c0 20 26 41 1d f0");
        }
        images.variant(&format!("MARIANA_PLUS_NX_SP_{variant}"), "IRAM", &code.bytes, &data.bytes);
    }
    for (variant, code_size, data_size) in [("PERF", 0xf580, 0x24c0), ("TEST", 0xf6c0, 0x2740)] {
        let (mut code, mut data) =
            (Image::noise(code_size, 3).booting(0x1e4, SRAM + 0x94), data("MAVERICK", variant, data_size));
        code.at(0x94).hex("24 10 04 24 86 e0 16 22 00 c0 02 00").at(0x233a).hex("20 26 41").at(0xe326).hex("30 22 c0");
        code.at(0x4000).put(&old(0x8000).bytes[0x4000..][..231 * 16]);
        let table = (0..40).map(|slot| SRAM + if (14..22).contains(&slot) { 0x857d } else { 0x7fcd + 0x19 * slot });
        data.at(0x800).words(table).hex("01 08 01 01 02 02 02 02 04 04 04 04 08 01 01 01");
        images.variant(&format!("MAVERICK_NX_SP_{variant}"), "SRAM", &code.bytes, &data.bytes);
    }
}

static IMAGES: LazyLock<Images> = LazyLock::new(|| {
    let mut images = Images::default();
    pe(&mut images, "CAYMAN", [(0x159e0, 0x2a40), (0x152c0, 0x2d80), (0x19180, 0x6220)]);
    pe(&mut images, "MARIANA", [(0x12ce0, 0x2da0), (0x12ca0, 0x30e0), (0x18c20, 0x6400)]);
    pe(&mut images, "MARIANA_PLUS", [(0x172c0, 0x2ec0), (0x16de0, 0x32a0), (0x19e00, 0x6560)]);
    sp(&mut images);
    images
});

pub static LIBRARY: LazyLock<Library> = LazyLock::new(|| IMAGES.library());

/// A measure of the PERF, TEST and DEBUG images of one role.
fn measures(diff: &Value, role: &str, measure: &str) -> Value {
    let image = |variant| find(&diff["images"], &[("variant", json!(variant)), ("role", json!(role))]);
    json!(VARIANTS.map(|variant| &image(variant)[measure]))
}

fn marker<'a>(diff: &'a Value, text: &str) -> &'a Value {
    find(&diff["markers"], &[("text", json!(text))])
}

#[test]
fn the_images_hold_the_published_bytes() {
    let image = |stem: &str| &IMAGES.0.iter().find(|(name, _)| name == stem).unwrap().1;
    let (pe, sp) = (image("MARIANA_NX_PE_DEBUG_IRAM"), image("MAVERICK_NX_SP_PERF_SRAM"));
    for (code, at, bytes) in [
        (pe, 0, "06 7d 00 00 00 00 86 7e 00 00 00 00 a0 71 69 80"),
        (pe, 0x1f8, "04 00 00 04 90 00 a0 00 00"),
        (pe, 0x2934, "28 41 66 12 02"),
        (pe, 0x296c, "0c 93 37 92 02"),
        (pe, 0x2977, "66 92 02"),
        (pe, 0x2980, "32 a0 9f"),
        (pe, 0x2a70, "32 a0 e4 37 92 02"),
        (sp, 0, "06 78 00 00 00 00 86 79 00 00 00 00"),
        (sp, 0x1e4, "04 10 04 04 94 00 a0 00 00"),
    ] {
        assert!(code[at..].starts_with(&Image::zeros(bytes.len() as u32 / 3 + 1).hex(bytes).bytes), "{at:#x}");
    }
}

#[test]
fn cayman_to_mariana_pe_gains_four_opcodes() {
    let diff = diff(&LIBRARY, "CAYMAN/PE", "MARIANA/PE");
    check!(diff,
        "/verdict": "recompile", "/reset_shift": 0x1c, "/trap_shift": 0x1c, "/entry_shift": 0, "/identical_images": 0,
        "/getters/new": {"total": 14, "non_empty": 8, "unreadable": 0},
        "/opcodes": {"observable": true, "count": {"old": 25, "new": 29}, "added": [8, 9, 10, 0xe4], "removed": []},
        "/handlers/added": ["ConvLutLoad", "LdweightsMX", "MatmulMX", "PeManageSeed"], "/handlers/removed": [],
        "/handlers/count": {"old": 24, "new": 28},
        "/dispatch_log": {"old": 0x868, "new": 0x858},
        "/strings/removed": ["S: BEGIN on cayman"],
        "/cam/enabled": {"old": 47, "new": 22}, "/cam/added": [9, 10, 0x9f, 0xe4],
        "/cam/table_nonzero_words": {"old": 150, "new": 59},
    );
    assert_eq!(diff["cam"]["removed"].as_array().unwrap().len(), 29);
    assert_eq!(measures(&diff, "code", "delta"), json!([-0x2d00, -0x2620, -0x560]));
    assert_eq!(measures(&diff, "data", "delta"), json!([0x360, 0x360, 0x1e0]));
    assert_eq!(measures(&diff, "code", "shared_prefix"), json!([1, 1, 1]));
    check!(diff["tables"][0], "/offset/old": 0x814, "/deltas/0": (0x3d78 - 0x3c44), "/uniform": null);
    check!(marker(&diff, "addr_bits.hpp"), "/old": 0, "/new": 1);
}

#[test]
fn mariana_to_mariana_plus_pe_gains_only_the_dge_fast_path() {
    let diff = diff(&LIBRARY, "MARIANA/PE", "MARIANA_PLUS/PE");
    check!(diff,
        "/verdict": "recompile", "/reset_shift": 0, "/identical_images": 2,
        "/opcodes": {"observable": true, "count": {"old": 29, "new": 29}, "added": [], "removed": []},
        "/handlers": {"observable": true, "count": {"old": 28, "new": 28}, "added": [], "removed": []},
        "/strings/added": ([&["S: BEGIN on mariana_plus"][..], &DGE_FAST_PATH].concat()),
        "/strings/removed": ["S: BEGIN on mariana", "S: push REGWRITE to DMA[%d]"],
        "/cam/added": [], "/cam/removed": [],
    );
    assert_eq!(measures(&diff, "code", "delta"), json!([0x45e0, 0x4140, 0x11e0]));
    assert_eq!(measures(&diff, "data", "delta"), json!([0x120, 0x1c0, 0x160]));
    assert_eq!(measures(&diff, "code", "shared_prefix"), json!([0x212, 0xa2, 0xa2]));
    check!(diff["tables"][0], "/offset/new": 0x814, "/entries/new": 17, "/uniform": (-0x1c));
    check!(marker(&diff, "mariana"), "/kind": "self_name", "/old": 1, "/new": 0);
}

#[test]
fn mariana_plus_to_maverick_sp_is_independent_and_loses_no_handler() {
    let diff = diff(&LIBRARY, "MARIANA_PLUS/SP", "MAVERICK/SP");
    check!(diff,
        "/verdict": "independent", "/reset_shift": (-0x14), "/entry_shift": 4, "/identical_images": 0,
        "/code_region": {"old": "IRAM", "new": "SRAM"}, "/variants/removed": ["DEBUG"],
        "/getters/old/total": 12, "/getters/old/non_empty": 6, "/getters/new/total": 8, "/getters/new/non_empty": 4,
        "/sizes/total/old": 0x5d9c0, "/sizes/total/new": 0x23840, "/sizes/comparable/old": 0x3cf80,
        "/handlers": {"observable": false, "count": {"old": 18, "new": null}, "added": [], "removed": []},
        "/opcodes/observable": false, "/cam/observable": false, "/dispatch_log": {"old": 0xb38, "new": null},
        "/images/0/equal_blocks": 231, "/images/0/blocks": 3928, "/images/0/shared_prefix": 1,
    );
    assert_eq!(diff["data_header"]["old"], diff["data_header"]["new"]);
    assert_eq!(measures(&diff, "code", "delta"), json!([-0xcd80, -0xb1e0, null]));
    assert_eq!(measures(&diff, "data", "delta"), json!([-0xb80, -0xc60, null]));
    DGE_FAST_PATH.into_iter().for_each(|text| check!(marker(&diff, text), "/old": 1, "/new": 0));
    check!(marker(&diff, "Illegal Instruction"), "/old": 1, "/new": null);
}

#[test]
fn every_container_gives_the_same_three_diffs() {
    for file in [IMAGES.shared("-O2 -s"), IMAGES.archive("-O2 -fPIC")] {
        let library = open(&file).unwrap();
        for (old, new) in
            [("CAYMAN/PE", "MARIANA/PE"), ("MARIANA/PE", "MARIANA_PLUS/PE"), ("MARIANA_PLUS/SP", "MAVERICK/SP")]
        {
            assert_eq!(diff(&library, old, new), diff(&LIBRARY, old, new));
        }
    }
}

#[test]
fn a_release_without_debug_images_is_identical_and_shows_no_handlers() {
    let mut images = IMAGES.clone();
    images.0.retain(|(stem, _)| stem.contains("_PERF_") || stem.contains("_PROF_"));
    let (release, core) = (open(&images.shared("-O2 -s")).unwrap(), "MARIANA/PE".parse().unwrap());
    check!(json!(LIBRARY.diff(core, &release, core).unwrap()),
        "/verdict": "identical", "/variants/removed": ["TEST", "DEBUG"], "/strings/removed": [],
        "/handlers/observable": false, "/handlers/removed": [], "/opcodes/observable": false, "/opcodes/removed": [],
    );
}

#[test]
fn mariana_pe_is_inspected_and_agrees_with_the_roster() {
    check!(inspect(&LIBRARY, "mariana/pe"),
        "/self_name": "mariana", "/code_region": "IRAM",
        "/boot/reset_vector": 0x1f8, "/boot/trap_vector": 0x204, "/boot/trap_halts": true, "/boot/entry": 0x90,
        "/boot/trampoline": ["const16 a0, 0", "const16 a0, 144", "jx a0"],
        "/data_header/magic": 0x6099cb34, "/data_header/init_block/3": 0x1000, "/data_header/init_block/4": 0xffffff,
        "/dispatch/style": "compare_chain", "/dispatch/sites/0/address": 0x2934, "/dispatch/sites/1/address": 0x3657,
        "/opcodes": (numbers(MARIANA_OPCODES)), "/roster": {"only_in_firmware": [], "only_in_hadal": []},
        "/handler_offsets/Matmul": 0x1af0, "/handler_offsets/PeManageSeed": 0x871,
        "/profiler/entries/21/wildcard": true, "/profiler/entries/0/record/config": [0x201, 0x26000010],
    );
    check!(inspect(&LIBRARY, "CAYMAN/PE"), "/roster": {"only_in_firmware": [], "only_in_hadal": []});
}

#[test]
fn sp_shows_slots_and_no_opcodes() {
    check!(inspect(&LIBRARY, "MARIANA_PLUS/SP"),
        "/dispatch/style": "base_subtraction", "/dispatch/slots": [0, 4, 5, 6, 7, 8, 10, 11], "/opcodes": null,
    );
    check!(inspect(&LIBRARY, "MAVERICK/SP"),
        "/code_region": "SRAM", "/boot/base": SRAM, "/boot/entry": (SRAM + 0x94), "/handlers": null, "/opcodes": null,
        "/variants/0/tables/0/offset": 0x800, "/variants/0/tables/0/default": (SRAM + 0x857d), "/variants/0/tables/0/slots/31": 39,
    );
}

#[test]
fn disassembly_follows_the_trampoline_into_sram() {
    let listing = json!(LIBRARY.disassemble("MAVERICK/SP".parse().unwrap(), &Default::default()).unwrap());
    check!(find(&listing["instructions"], &[("address", json!(SRAM + 0x9d))]), "/text": "callx0 a2");
    find(&listing["instructions"], &[("address", json!(0x0410_e086))]);
}
