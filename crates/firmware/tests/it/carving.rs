//! Every container, however it was compiled, gives the same images.

use std::collections::BTreeMap;
use std::fs;

use hadal_firmware::{Library, Report};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::container::{Images, open, patched};
use crate::image::{Image, Rng, cam};
use crate::{check, find, list};

pub fn sample() -> Images {
    let (mut images, rng) = (Images::default(), &mut Rng::new(1));
    images.variant("SUNDA_NX_PE_RELEASE", "IRAM", &rng.bytes(0x123), &rng.bytes(0x40));
    images.variant("MARIANA_PLUS_Q7_POOL_DYNAMIC_KERNEL_LOAD_DEBUG", "IRAM", &rng.bytes(0x200), &rng.bytes(7));
    images.variant("MAVERICK_NX_SP_TEST", "SRAM", &rng.bytes(0x1001), &rng.bytes(0x80));
    images.add("MARIANA_NX_POOL_PROF_CAM", cam(&[]));
    images.add("MARIANA_NX_POOL_PROF_TABLE", Image::zeros(0x2000).at(0x15).put(&[0x19]).bytes.clone());
    images
}

fn assert_holds(library: &Library, images: &Images, how: &str) {
    let expected = images
        .0
        .iter()
        .map(|(stem, image)| (format!("{stem}_get"), json!([image.len(), format!("{:x}", Sha256::digest(image))])));
    let listed = list(library);
    let found = listed
        .iter()
        .map(|entry| (entry["getter"].as_str().unwrap().to_string(), json!([entry["size"], entry["sha256"]])));
    assert_eq!(BTreeMap::from_iter(found), BTreeMap::from_iter(expected), "{how}");
    assert_eq!(listed.len(), images.0.len(), "{how}");
}

#[test]
fn shared_libraries_are_carved_whatever_the_flags() {
    let images = sample();
    for flags in [
        "-O2",
        "-O0",
        "-O0 -fomit-frame-pointer",
        "-Os",
        "-O3 -fcf-protection",
        "-O2 -DBLOBS=default",
        "-O2 -Wl,-z,noseparate-code",
        "-O1 -Wl,-Ttext-segment=0x7000000,--section-start=.rodata=0x7400000",
    ] {
        for flags in [flags, &format!("{flags} -s")] {
            assert_holds(&open(&images.shared(flags)).unwrap(), &images, flags);
        }
    }
}

#[test]
fn a_library_without_section_headers_is_carved() {
    let mut file = sample().shared("-O2 -s");
    file[0x28..0x30].fill(0);
    file[0x3c..0x40].fill(0);
    assert_holds(&open(&file).unwrap(), &sample(), "no section headers");
}

#[test]
fn archives_are_carved_whatever_the_flags() {
    let images = sample();
    for flags in ["-O2 -fPIC", "-O0 -fPIC -DBLOBS=default", "-Os -fno-pic -ffunction-sections"] {
        assert_holds(&open(&images.archive(flags)).unwrap(), &images, flags);
    }
}

#[test]
fn names_that_do_not_parse_are_kept() {
    let mut images = Images::default();
    images.add("TONGA_NX_PE_PERF_IRAM", vec![1; 9]).add("CAYMAN_Q7_POOL_PERF_EXTISA_3_JSON", b"{}".into());
    for file in [images.shared("-O2"), images.archive("-O2")] {
        let library = open(&file).unwrap();
        assert_holds(&library, &images, "odd names");
        check!(json!(list(&library)),
            "/0/generation": null, "/1/generation": "CAYMAN", "/1/class": "Q7", "/1/engine": "POOL", "/1/variant": "PERF",
            "/1/region": "EXTISA_3_JSON", "/1/kind": "json",
        );
    }
}

#[test]
fn a_stripped_getter_that_no_table_names_is_listed_with_its_kind() {
    let mut images = sample();
    images.add("CAYMAN_Q7_POOL_PERF_EXTISA_0_SO", b"\x7fELF and so on".into());
    let listed = json!(list(&open(&images.shared("-O2 -s")).unwrap()));
    check!(find(&listed, &[("named_by", json!(null))]), "/kind": "elf", "/size": 14);
}

#[test]
fn published_images_are_recognised_and_counted() {
    let mut images = sample();
    images.add("CAYMAN_Q7_POOL_PERF_EXTISA_0_JSON", br#"{"dummy_message": "hello world"}"#.into());
    let library = images.library();
    let published =
        list(&library).into_iter().filter(|entry| entry["published"] == true).map(|entry| entry["region"].clone());
    assert_eq!(Vec::from_iter(published), ["CAM", "TABLE", "EXTISA_0_JSON"]);
    assert!(library.list().document().text().contains("3 of 9 images match the published sizes and hashes"));
}

#[test]
fn each_non_empty_image_is_extracted_inside_the_folder() {
    let (mut images, folder) = (sample(), tempfile::tempdir().unwrap());
    images.add("AA_evil", vec![1]).add("BB_evil", vec![2]);
    let file = patched(&patched(&images.shared("-O2"), b"AA_evil", b"../"), b"BB_evil", b"../");
    let output = folder.path().join("new");
    open(&file).unwrap().extract(&output).unwrap();

    let mut expected = sample();
    expected.add(".._evil", vec![1]).add(".._evil~2", vec![2]).0.retain(|(_, image)| !image.is_empty());
    for (stem, image) in &expected.0 {
        assert_eq!(&fs::read(output.join(format!("{stem}.bin"))).unwrap(), image);
    }
    assert_eq!((output.read_dir().unwrap().count(), folder.path().read_dir().unwrap().count()), (expected.0.len(), 1));
}
