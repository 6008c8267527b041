//! Files and requests that are refused, and damage that is survived.

use hadal_firmware::{Core, Report};
use serde_json::json;

use crate::carving::sample;
use crate::container::{Images, open, patched};
use crate::generations::LIBRARY;
use crate::image::{DISPATCH_LOG, Image, Rng};
use crate::{check, find, list};

fn refusal(file: &[u8]) -> String {
    open(file).err().expect("the file is refused").to_string()
}

#[test]
fn an_unusable_file_is_refused_with_its_cause() {
    let mut for_arm = sample().shared("-O2");
    for_arm[18] = 183;
    for (file, cause) in [
        (&b""[..], "not an ELF file"),
        (b"MZ, and more", "not an ELF file"),
        (&for_arm, "another processor (AArch64"),
        (b"!<thin>\n", "thin archive"),
        (b"!<arch>\n", "no firmware getters"),
        (&Images::default().shared("-O2"), "no firmware getters"),
    ] {
        assert!(refusal(file).contains(cause), "{}", refusal(file));
    }
}

#[test]
fn a_file_cut_anywhere_is_refused_as_cut_short() {
    for file in [sample().shared("-O2"), sample().shared("-O2 -s"), sample().archive("-O2")] {
        for length in (10..file.len() - 1).step_by(157) {
            assert!(refusal(&file[..length]).contains("cut short"), "{length}: {}", refusal(&file[..length]));
        }
    }
}

#[test]
fn a_getter_that_points_outside_the_file_is_reported_and_the_rest_are_listed() {
    for file in [sample().shared("-O2"), sample().shared("-O2 -s"), sample().archive("-O2")] {
        let library = open(&patched(&file, b"\x48\xc7\x06\x23\x01\0\0", b"\x48\xc7\x06\x23\x01\0\x7f")).unwrap();
        let [problem] = &library.problems()[..] else { panic!("{:?}", library.problems()) };
        assert!(problem.starts_with("SUNDA_NX_PE_RELEASE_IRAM_get: it points outside the file"), "{problem}");
        assert_eq!(list(&library).iter().filter(|entry| entry["sha256"].is_string()).count(), sample().0.len() - 1);
    }
}

#[test]
fn a_getter_whose_code_is_not_understood_is_reported() {
    for flags in ["-O2", "-O2 -s"] {
        let listed =
            json!(list(&open(&patched(&sample().shared(flags), b"\x48\xc7\x06\x23\x01\0\0", b"\xcc")).unwrap()));
        let entry = find(&listed, &[("getter", json!("SUNDA_NX_PE_RELEASE_IRAM_get"))]);
        check!(entry, "/error": "its code is not that of a getter", "/sha256": null);
    }
}

#[test]
fn an_unknown_core_is_refused_with_the_choices() {
    for (text, choices) in
        [("TONGA/PE", "MARIANA_PLUS, MAVERICK"), ("MARIANA/FPU", "DVE, SP, Q7"), ("MARIANA", "SUNDA")]
    {
        assert!(text.parse::<Core>().unwrap_err().to_string().contains(choices), "{text}");
    }
    let error = LIBRARY.inspect("MAVERICK/ACT".parse().unwrap()).unwrap_err().to_string();
    assert!(error.contains("no firmware for MAVERICK/ACT; the choices are CAYMAN/PE, MARIANA/PE"), "{error}");
}

#[test]
fn damage_gives_a_report_or_a_refusal_and_never_a_panic() {
    let (mut code, mut data) = (Image::zeros(0x280).booting(0x40, 0x20), Image::data(0x180));
    code.at(0x100).log_call(0x100, 0x200).chain(&[1, 9, 0xa1], [2, 3], 0x200).log_call(0x100, 0x200);
    code.hex("22 c2 d0 0c 33 27 b3 02").j(0x200).hex("34 08 00 34 40 00 30 22 a0 28 02").jx(2);
    data.log(DISPATCH_LOG).log("Halt").at(0x40).words([0x200, 0x210, 0x220, 0x200]);
    let mut images = Images::default();
    for stem in ["CAYMAN_NX_PE_DEBUG", "MARIANA_NX_PE_DEBUG"] {
        images.variant(stem, "IRAM", &code.bytes, &data.bytes);
    }
    let rng = &mut Rng::new(4);
    for file in [images.shared("-O2"), images.shared("-O2 -s"), images.archive("-O2")] {
        let used: Vec<_> = (0..file.len()).filter(|at| file[*at] != 0).collect();
        let reported = (0..150).filter_map(|_| {
            let mut file = file.clone();
            for _ in 0..8 {
                let at = (used[rng.below(used.len() as u32) as usize] + rng.below(8) as usize).min(file.len() - 1);
                file[at] = [0, 0x7f, 0xff, rng.below(256) as u8][rng.below(4) as usize];
            }
            let library = open(&file).ok()?;
            let inspection = library.inspect("MARIANA/PE".parse().unwrap()).ok()?;
            Some([library.list().document().text(), inspection.document().text(), library.matrix().ok()?.html()])
        });
        assert!((1..150).contains(&reported.count()), "some damage is fatal, and some is not");
    }
}
