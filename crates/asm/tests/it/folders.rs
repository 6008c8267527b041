//! Listings, editable folders and activation tables.

use std::fs;
use std::path::Path;

use hadal_asm::{Loaded, open};
use hadal_neff::Neff;

use crate::{assembled, refused};

const KERNEL: &str = r#"
.input "x;0" f32[128, 4]
.output y f32[128, 4]
.engine pool
.block q semaphore=s9
    .cast "x;0" -> sb+64 bf16[8, 128:PARTITION]
.source "dir/k\u{1b}.py" 12 kernel=tile
    dma_trigger queue=q block=0
    dma dst=table(y)[2048] src="x;0"+r3[2048] semaphore=s10
"#;

fn lines(loaded: &Loaded) -> Vec<Option<u32>> {
    let count = loaded.neff.cores[0].streams[2].instructions.len() / 64;
    (0..count).map(|index| loaded.neff.source_line(0, 2, index).map(|source| source.line)).collect()
}

fn edit(folder: &Path, change: impl FnOnce(String) -> String) {
    let path = folder.join("sg00/Pool.hasm");
    fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
}

#[test]
fn a_listing_shows_names_blocks_and_lines() {
    let listing = assembled(KERNEL).listing(|_, engine| engine == hadal_isa::Engine::Pool).to_string();
    let expected = r#"
core 0 POOL: 2 instructions
        ; dir/k\u{1b}.py:12 in tile
     0  dma_trigger queue=q block=0
            .cast "x;0" float32[2048] -> SB+0x40 bfloat16[8, 128:0x40000]
            then s9+=16
     1  dma dst=table(y)[2048] src=table("x;0")+r3[2048] semaphore=s10
"#;
    assert!(listing.ends_with(expected) && listing.contains("output    y float32[128, 4]\n"), "{listing}");
}

#[test]
fn an_untouched_folder_gives_every_member_back() {
    let (folder, original) = (tempfile::tempdir().unwrap(), assembled(KERNEL));
    original.write_folder(folder.path()).unwrap();
    assert!(!folder.path().join("sg00/Pool.bin").exists());
    assert!(
        open(folder.path()).unwrap().neff.archive().unwrap().members().eq(original.neff.archive().unwrap().members())
    );
}

#[test]
fn source_lines_follow_edited_instructions() {
    let folder = tempfile::tempdir().unwrap();
    assembled(KERNEL).write_folder(folder.path()).unwrap();
    edit(folder.path(), |text| format!("top: nop\r\n{text}.source \"new.py\" 7\nBRANCH target=top"));
    assert_eq!(lines(&open(folder.path()).unwrap()), [None, None, Some(12), Some(12), Some(7)]);

    edit(folder.path(), |text| text.replace("table(y)", "table(z)"));
    let message = open(folder.path()).unwrap_err().to_string();
    assert!(message.contains("Pool.hasm:5:19: `z` is not a variable"), "{message}");

    fs::write(folder.path().join("sg00/Pool.bin"), "").unwrap();
    assert!(open(folder.path()).unwrap_err().to_string().contains("remove one of them"));
}

#[test]
fn tables_are_generated_or_borrowed_and_travel_in_the_neff() {
    let folder = tempfile::tempdir().unwrap();
    let sets = |neff: &Neff| neff.cores[0].activation_sets.clone();
    assert_eq!(sets(&assembled("").neff), []);
    let default = sets(&assembled(".engine act\nactivate function=exp dst=sbuf[1] src=sbuf[1] dtype=f32").neff);
    let lender = assembled(".tables first = relu, copy\n.tables hadal = exp").neff;
    assert_eq!(default, sets(&lender)[1..]);

    lender.archive().unwrap().write(folder.path().join("lender.neff")).unwrap();
    let text = ".target trn2\n.tables \"lender.neff\" [hadal]\n.engine act\nactivation_table_load set=hadal";
    assert_eq!(sets(&hadal_asm::assemble(text, folder.path().join("a.hasm")).unwrap().neff), default);
    assert!(refused(".tables own = expo").message.contains("unknown function `expo`"));
}

#[test]
fn an_unknown_target_is_named() {
    let folder = tempfile::tempdir().unwrap();
    assembled("").write_folder(folder.path()).unwrap();
    let kelf = folder.path().join("kelf-0.json");
    fs::write(&kelf, fs::read_to_string(&kelf).unwrap().replace("cayman", "tonga")).unwrap();
    let message = open(folder.path()).unwrap_err().to_string();
    assert!(message.contains("unknown target") && message.contains("tonga"), "{message}");
}
