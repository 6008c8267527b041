//! What people read: text, Markdown and the page.

use hadal_firmware::Report;
use serde_json::json;

use crate::container::{Images, open, patched};
use crate::generations::LIBRARY;
use crate::image::Image;
use crate::{check, find};

fn assert_has_lines(text: &str, lines: &[&str]) {
    let squeezed: Vec<_> = text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    for line in lines {
        assert!(squeezed.iter().any(|own| own == line), "no `{line}` in\n{text}");
    }
}

#[test]
fn a_diff_gives_its_evidence_and_what_it_cannot_observe() {
    let diff = LIBRARY.diff("MARIANA_PLUS/SP".parse().unwrap(), &LIBRARY, "MAVERICK/SP".parse().unwrap()).unwrap();
    assert_has_lines(
        &diff.document().text(),
        &[
            "MARIANA_PLUS/SP -> MAVERICK/SP: independent",
            "Reset vector 0x1f8 -> 0x1e4 (shift -0x14)",
            "PERF code 0x1c300 0xf580 -0xcd80 0x1 5.9% 5.9%",
            "total 0x5d9c0 0x23840 -0x3a180 -62.1%",
            "images that both have 0x3cf80 0x23840 -0x19740 -41.7%",
            "Count 18 -> not observable",
        ],
    );
    assert_has_lines(&diff.document().markdown(), &["## Handlers", "| Variants lost | DEBUG |"]);
}

#[test]
fn the_matrix_compares_each_core_with_its_predecessor() {
    let matrix = LIBRARY.matrix().unwrap();
    let grid = ["Generation PE SP", "CAYMAN first -", "MARIANA_PLUS recompile first", "MAVERICK - independent"];
    assert_has_lines(&matrix.document().text(), &grid);
    let cells = &json!(matrix)["cells"];
    let cell = find(cells, &[("generation", json!("MARIANA")), ("engine", json!("PE"))]);
    check!(cell, "/opcodes": 29, "/diff/old": "CAYMAN/PE", "/diff/opcodes/added": [8, 9, 10, 0xe4]);
}

#[test]
fn text_from_a_library_stays_text() {
    let mut images = Images::default();
    for (stem, text) in [("CAYMAN_NX_PE_DEBUG", "plain"), ("MARIANA_NX_PE_DEBUG", "</td><script>a|b [c](d) &lt;")] {
        images.variant(stem, "IRAM", &[0; 16], &Image::data(0x200).log(text).bytes);
    }
    images.add("ZZZZZZ", vec![1]);
    let library = open(&patched(&images.shared("-O2"), b"ZZZZZZ", b"\x1b[2J\n")).unwrap();

    let page = library.matrix().unwrap().html();
    assert!(page.contains("S: &lt;/td&gt;&lt;script&gt;a|b [c](d) &amp;lt;"));
    assert!(["<script", "src=", "http:", "https:"].iter().all(|active| !page.contains(active)));
    let diff = library.diff("CAYMAN/PE".parse().unwrap(), &library, "MARIANA/PE".parse().unwrap()).unwrap();
    assert_has_lines(&diff.document().markdown(), &[r"| added | S: &lt;/td&gt;&lt;script&gt;a\|b \[c\](d) &amp;lt; |"]);
    assert!(library.list().document().text().contains(r"\u{1b}[2J\nZ_get"));
}
