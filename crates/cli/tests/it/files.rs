//! No command loses a file, or leaves part of one.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::Folder;
use crate::run::{COPY, floats, npy, with_copy};

impl Folder {
    /// Each file and folder below it, hidden ones too, with its checksum.
    fn state(&self) -> String {
        self.shell("find . | sort; find . -type f -exec cksum {} + | sort").1
    }
}

#[test]
fn no_command_writes_over_what_it_reads() {
    let folder = with_copy();
    folder.write("in/x.npy", floats("(2, 3)", [1.0; 6]));
    folder.write("trace.ntff", "a trace");
    folder.gives("hadal run copy.neff -i in -o io.npz && hadal run copy.neff -i in -o want", 0, &[]);
    folder.gives("hadal dis copy.neff -o text && ln -s copy.neff link", 0, &[]);
    let before = folder.state();
    for line in [
        "run copy.neff --input x=io.npz -o io.npz",
        "run copy.neff -i in --expect want -o want",
        "run copy.neff -i in -o ./in/../in/x.npy",
        "run copy.hasm --dump y=copy.hasm",
        "run text -i in --dump y=text/sg00/SP.hasm",
        "asm copy.neff -o link",
        "asm text -o text/neff.json",
        "profile copy.neff --html copy.neff",
        "profile copy.hasm --compare copy.neff --html link",
        "profile copy.neff --trace trace.ntff --perfetto trace.ntff",
        "profile copy.neff -i in --html in/x.npy",
        "firmware matrix copy.neff --html copy.neff",
    ] {
        folder.gives(&format!("hadal {line}"), 2, &["is read as well"]);
    }
    for line in [
        "run copy.hasm --dump y=a --dump x=./a",
        "run copy.hasm -o a --dump x=a/y.npy",
        "profile copy.hasm --html a --perfetto a",
    ] {
        folder.gives(&format!("hadal {line}"), 2, &["two results"]);
    }
    assert!(folder.shell("echo save y copy.hasm | hadal debug copy.hasm").1.contains("is read as well"));
    assert_eq!(folder.state(), before);
    folder.gives("hadal run copy.neff -i in -o in && hadal run copy.neff -i in -o in --expect want", 0, &["equal"]);
}

#[test]
fn a_write_that_fails_leaves_everything_as_it_was() {
    let folder = with_copy();
    folder.write("page.html", "earlier");
    folder.write("out/y.npy", "earlier");
    folder.write("wide.hasm", COPY.replace("[2, 3]", "[64, 64]").replace("[24]", "[16384]"));
    let before = folder.state();
    for line in [
        "profile copy.hasm --perfetto new.json --html page.html",
        "run copy.hasm -o out --dump 'sbuf:f32[128,64]=new/big.npy'",
        "run wide.hasm -o new/out.npz",
        "run wide.hasm -o new/out.safetensors",
        "asm copy.hasm -o page.html",
        "dis examples/softmax.hasm -o new/text",
    ] {
        // A limit on the size of a file stands for a full disk.
        folder.gives(&format!("ulimit -f 4; hadal {line}"), 2, &["too large"]);
        assert_eq!(folder.state(), before, "{line}");
    }
}

#[test]
fn a_file_that_is_replaced_keeps_its_mode() {
    let folder = with_copy();
    for (line, file) in
        [("run copy.hasm -o", "a.safetensors"), ("asm copy.hasm -o", "a.neff"), ("profile copy.hasm --html", "a")]
    {
        folder.gives(&format!("touch {file} && chmod 600 {file} && hadal {line} {file}"), 0, &[]);
        let saved = fs::metadata(folder.path(file)).unwrap();
        assert_eq!((saved.permissions().mode() & 0o777, saved.len() > 0), (0o600, true), "{line}");
    }
}

#[test]
fn an_npy_holds_the_only_output() {
    let folder = with_copy();
    folder.gives("hadal run copy.hasm -o y.npy && test -f y.npy && hadal run copy.hasm --expect y.npy", 0, &["equal"]);
    folder.gives("hadal run examples/two_cores.hasm -o both.npy", 2, &["one tensor"]);
}

#[test]
fn an_input_that_changes_during_a_run_is_refused() {
    let folder = Folder::new();
    folder.write("big.hasm", ".target trn2\n.input x u8[131072]\n.output y u8[4]\n.engine sp\ndma dst=y[4] src=x+131068[4] semaphore=s16\nnop wait=s16>=16");
    for change in ["truncate -s 0 x.npy", "printf 1234 | dd of=x.npy bs=1 seek=131196 conv=notrunc"] {
        folder.write("x.npy", npy("|u1", "(131072,)", vec![1; 131072]));
        // The debugger has mapped the file by the time that it answers.
        let script =
            format!("echo where; until grep -q where log; do sleep 0.05; done; {change} 2>/dev/null; echo continue");
        folder.gives(&format!(": >log; ({script}) | hadal debug big.hasm -i x.npy >log"), 2, &["x.npy", "changed"]);
    }
}

#[test]
fn a_line_break_in_a_name_stays_text() {
    let folder = Folder::new();
    folder.write("a\nforged.hasm", ".target trn2\n.output \"b\\nforged\" f32[1]\n.engine sp\nnop wait=s3>=1");
    folder.write("c\nforged.hasm", "nonsense");
    for line in ["run a*", "check a*", "info a*", "dis a*", "profile a*", "run c*", "run . --random 0", "info ."] {
        let (_, printed) = folder.shell(&format!("hadal {line}"));
        assert!(printed.contains("forged") && !printed.contains("\nforged"), "{line}: {printed}");
    }
}
