//! Named tiles, and programs that are written as one assembly file.

use std::fs;

use hadal_asm::{Loaded, assemble, open};
use hadal_neff::{Neff, TileMemory};

use crate::builder::{EVERYTHING, meaning, saved_and_opened};
use crate::{assembled, refused};

const TILES: &str = r#"
.target trn3
.tile "a b" "novel"[32, 2] at=sbuf.p32+0x40 bytes=8 file="k.py" line=4 kernel=k
.engine dve
.repeat i < 2
    .tile acc f32[128, 4] at=psum+{2048 * i}
    .touch acc, "a b"
    nop
.end
    nop
.tile late bf16[64, 8] at=psum.p64
.touch late, acc@0
next: nop
"#;

fn touched(neff: &Neff) -> Vec<Vec<u32>> {
    let core = &neff.cores[0];
    (0..core.streams[3].len()).map(|index| core.names.tiles_of(3, index).map(|(id, _)| id).collect()).collect()
}

fn rewritten(loaded: &Loaded) -> Neff {
    assemble(&loaded.assembly().unwrap(), "again.hasm").unwrap_or_else(|error| panic!("{error}")).neff
}

#[test]
fn instructions_know_their_tiles() {
    let loaded = assemble(TILES, "t.hasm").unwrap();
    assert_eq!(touched(&loaded.neff), [&[1, 0][..], &[2, 0], &[], &[], &[3, 1]]);
    let names = &loaded.neff.cores[0].names;
    let at =
        |index, partition, byte| names.tile_at(3, index, TileMemory::Psum, partition, byte).map(|tile| &*tile.name);
    assert_eq!([at(0, 64, 0), at(4, 64, 0), at(4, 0, 0), at(0, 0, 16)], [Some("acc"), Some("late"), Some("acc"), None]);
    assert_eq!(Vec::from_iter(names.tiles_named("acc").map(|(_, tile)| tile.bytes.start)), [0, 2048]);
    assert_eq!(names.mention(3, 1).to_string(), "  [acc, a b]");

    let listing = loaded.listing(|_, _| true).to_string();
    assert!(listing.contains("  tile       acc@1 f32[128, 4] at=psum+0x800  ; t.hasm:6\n"), "{listing}");
    assert!(listing.contains("     1  nop  ; acc@1, \"a b\"\n"), "{listing}");
}

#[test]
fn a_name_means_the_latest_tile_while_its_memory_is_its_own() {
    let loaded = assemble(TILES, "t.hasm").unwrap();
    let find = |name, done| {
        let found = loaded.neff.cores[0].names.current(name, [0, 0, 0, done, 0]);
        found.map(|tile| tile.bytes.start).map_err(|error| error.to_string())
    };
    assert_eq!([find("acc", 1), find("acc", 2), find("acc@0", 4)], [0, 2048, 0].map(Ok));
    assert!(find("acc", 0).unwrap_err().contains("no instruction has touched"));
    assert_eq!(["acc", "acc@1", "acc@2"].map(|text| loaded.neff.cores[0].names.called(text).len()), [2, 1, 0]);

    let reused =
        assembled(".engine dve\n.tile a u8[1, 8] at=sbuf\n.tile b u8[1] at=sbuf+7\n.touch a\nnop\n.touch b\nnop");
    let names = &reused.neff.cores[0].names;
    assert!(names.current("a", [1; 5]).is_ok() && names.current("b", [2; 5]).is_ok());
    assert!(names.current("a", [2; 5]).unwrap_err().to_string().contains("now holds the tile \"b\""));
}

#[test]
fn tiles_survive_every_form() {
    let (loaded, folder) = (assemble(TILES, "t.hasm").unwrap(), tempfile::tempdir().unwrap());
    loaded.write_folder(folder.path()).unwrap();
    for neff in [saved_and_opened(&loaded), rewritten(&loaded), open(folder.path()).unwrap().neff] {
        assert_eq!(meaning(&neff), meaning(&loaded.neff));
    }
    let stream = folder.path().join("sg00/DVE.hasm");
    fs::write(&stream, format!(".touch late\nnop\n{}", fs::read_to_string(&stream).unwrap())).unwrap();
    assert_eq!(touched(&open(folder.path()).unwrap().neff)[..2], [&[3][..], &[1, 0]]);
}

#[test]
fn wrong_tiles_are_refused() {
    let cases = [
        (".tile a f32[128, 4]", "needs a shape and a place"),
        (".tile a f32[128, 4] at=sbuf.p1", "does not lie in"),
        (".tile a f32[1, 1 << 20] at=psum", "does not lie in"),
        (".tile a f32[1, 64] at=sbuf bytes=4", "too large for its 4 bytes"),
        (".engine pe\n.touch a\nnop", "no earlier tile is called `a`"),
        (".tile a u8[1] at=sbuf\n.engine pe\n.touch a", "no instruction follows"),
    ];
    for (statements, cause) in cases {
        assert!(refused(statements).message.contains(cause), "{}", refused(statements));
    }
}

#[test]
fn a_program_written_as_assembly_means_the_same() {
    let reordered = ".target trn1\n.ids [t, y, table, x]\n.input x u8[1]\n.output y u8[1]\n.pointer p = t
        .temporary t u8[3]\n.constant c u16[64] = ramp(0, 1)\n.constant z u8[64] = 0\n.list l = [x, c]
        .addresses table = [y, t, y]\n.queue q kind=dynamic scratch=[16, 48]
        .values text u8[2] = 123, 125\n.tables foreign profile=text
        .engine sp\ndma dst=table(y)[1] src=table(c)[1] semaphore=s9";
    for text in [EVERYTHING, reordered, ".target trn2\n.engine act\nactivation_table_load set=0"] {
        let loaded = assemble(text, "all.hasm").unwrap();
        assert_eq!(meaning(&rewritten(&loaded)), meaning(&loaded.neff));
    }
    let loaded = assemble(reordered, "a.hasm").unwrap();
    let names = Vec::from_iter(loaded.neff.cores[0].variables.iter().map(|variable| &*variable.name));
    assert_eq!(names, ["SB", "t", "y", "table", "x", "p", "c", "z", "l"]);
    assert!(assemble(EVERYTHING, "a.hasm").unwrap().assembly().unwrap().contains(".tables first = ["));
    assert!(
        assemble(".target trn1\n.ids [a]\n.engine sp\nnop", "a.hasm")
            .unwrap_err()
            .to_string()
            .contains("never declared")
    );
}

#[test]
fn what_assembly_cannot_say_is_named() {
    let mut archive = assembled(".temporary t u8[1]").neff.archive().unwrap();
    let definition = String::from_utf8_lossy(archive.get("sg00/def.json").unwrap()).replace("tmp-buf", "novel");
    archive.insert("sg00/def.json", definition).unwrap();
    let message = Loaded::of(Neff::new(archive).unwrap()).unwrap().assembly().unwrap_err().to_string();
    assert!(message.contains("the variable \"t\""), "{message}");
}
