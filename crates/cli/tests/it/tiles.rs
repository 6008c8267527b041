//! Tiles by name, and programs that are saved as assembly.

use hadal_isa::{Engine, Location, Space};
use hadal_machine::{Program, Site};

use crate::Folder;

/// Two tiles called `a`, and then `b` in the place of the first.
const FILLS: &str = ".target trn2\n.engine dve
.repeat i < 2
    .tile a f32[32, 2] at=sbuf.p32+{8 * i}
    .touch a
    memset dst=sbuf.p32+{8 * i}[2] lanes=32 value={i + 1.5}
.end
.tile b f32[32, 2] at=sbuf.p32
.touch b
memset dst=sbuf.p32[2] lanes=32 value=7.5";

#[test]
fn a_dump_takes_a_tile_while_its_memory_is_its_own() {
    let folder = Folder::new();
    folder.write("fills.hasm", FILLS);
    folder.gives("hadal run fills.hasm --dump a=last.npy --dump a@dve:0=first.npy --dump a@1=second.npy", 0, &[]);
    for (file, value) in [("first.npy", 1.5f32), ("second.npy", 2.5), ("last.npy", 2.5)] {
        assert!(folder.read(file).ends_with(&value.to_le_bytes().repeat(64)), "{file}");
    }
    folder.gives("hadal run fills.hasm --dump a@0=gone.npy", 2, &["now holds the tile \"b\""]);
    folder.gives("hadal run fills.hasm --dump b@dve:0=early.npy", 2, &["does not touch"]);
    folder.gives("hadal run fills.hasm --dump 'b:f32[32,3]=wide.npy'", 2, &["does not fit"]);
}

#[test]
fn the_debugger_takes_a_tile() {
    let folder = Folder::new();
    folder.write("fills.hasm", FILLS);
    let script = "break write a@1\\ncontinue\\nprint a[31,1]\\nprint a@0[0,0]\\n";
    folder.gives(&format!("printf '{script}' | hadal debug fills.hasm"), 0, &["breakpoint 1", "0: 2.5", "0: 1.5"]);
}

#[test]
fn a_program_saved_as_assembly_runs_alike() {
    let folder = Folder::new();
    for name in ["softmax", "two_cores"] {
        folder.gives(&format!("hadal asm examples/{name}.hasm -o p.neff && hadal dis p.neff -o p.hasm"), 0, &[]);
        folder.gives("hadal run p.neff --random 1 -o a.npz && hadal run p.hasm --random 1 -o b.npz", 0, &[]);
        assert_eq!(folder.read("a.npz"), folder.read("b.npz"));
    }
    folder.gives("hadal dis p.hasm -o p.hasm", 2, &[]);
}

#[test]
fn a_neff_that_lends_its_tables_is_not_replaced() {
    let folder = Folder::new();
    folder.write("borrow.hasm", ".target trn2\n.tables \"p.neff\"\n.engine sp\nnop");
    folder.gives("hadal asm examples/softmax.hasm -o p.neff && hadal asm borrow.hasm -o q.neff", 0, &[]);
    folder.gives("hadal asm borrow.hasm -o p.neff", 2, &[]);
}

#[test]
fn a_program_looks_its_tiles_up() {
    let program = Program::new(hadal_asm::assemble(FILLS, "fills.hasm").unwrap().neff).unwrap();
    let site = |index| Site { core: 0, engine: Engine::Dve, index };
    let at = |index, offset| {
        let tile = program.tile_at(site(index), Location { space: Space::Sbuf, partition: 40, offset });
        tile.map(|tile| tile.name.as_str())
    };
    assert_eq!([at(0, 4), at(2, 4), at(2, 8)], [Some("a"), Some("b"), None]);
    assert_eq!(Vec::from_iter(program.tiles_named(0, "a").map(|tile| tile.bytes.start)), [0, 8]);
    assert!(program.describe(site(2)).ends_with("  [b]  (fills.hasm:10)"));
}

#[test]
fn profiles_name_tiles() {
    let folder = Folder::new();
    folder.write("fills.hasm", FILLS);
    folder.gives("hadal profile fills.hasm --html p.html --perfetto p.json", 0, &[]);
    for (file, text) in [("p.html", "[b]"), ("p.json", r#""tiles":["b"]"#)] {
        assert!(String::from_utf8(folder.read(file)).unwrap().contains(text), "{file}");
    }
}
