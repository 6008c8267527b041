//! What `profile` adds to the library: a verdict for CI, and the choice of source files for a page.

use crate::Folder;

fn fill(elements: u32) -> String {
    format!(".target trn2\n.engine dve\nmemset dst=sbuf[{elements}]\n")
}

#[test]
fn a_comparison_fails_past_its_threshold() {
    let folder = Folder::new();
    folder.write("old.hasm", fill(8192));
    folder.write("new.hasm", fill(9216));
    folder.gives("hadal profile new.hasm --compare old.hasm", 0, &["against"]);
    folder.gives("hadal profile new.hasm --compare old.hasm --max-slowdown 5%", 1, &["against", "5% is allowed"]);
    folder.gives("hadal profile new.hasm --compare old.hasm --max-slowdown 15", 0, &[]);
    folder.gives("hadal profile old.hasm --compare new.hasm --max-slowdown 0", 0, &[]);
    folder.gives("hadal profile new.hasm --compare old.hasm --max-slowdown nan", 2, &["percentage"]);
    folder.gives("hadal profile new.hasm --max-slowdown 5", 2, &["--compare"]);
}

#[test]
fn advice_can_be_left_out() {
    let folder = Folder::new();
    assert!(folder.json("hadal profile examples/pipeline.hasm")["advice"][0]["saves_ns"].as_u64() > Some(0));
    assert_eq!(folder.json("hadal profile examples/pipeline.hasm --no-advice").get("advice"), None);
}

#[test]
fn a_program_cannot_make_its_page_show_any_file_that_it_names() {
    let (folder, outside) = (Folder::new(), Folder::new());
    let kernel = "import nki\n\n@nki.jit\ndef fill(x):\n    pass  # private words\n";
    let elsewhere = outside.shell("pwd").1.trim().to_owned();
    outside.write("far.py", kernel);
    folder.write("kernel.py", kernel);
    folder.write("notes.txt", kernel);
    folder.write("settings.py", "def fill():\n    pass  # private words\n");
    folder.gives(&format!("ln -s {elsewhere}/far.py link.py"), 0, &[]);
    let shows = |source: &str, flags: &str| {
        folder.write("a.hasm", fill(64).replace("memset", &format!(".source {source}\nmemset")));
        folder.gives(&format!("hadal asm a.hasm -o a.neff && hadal profile a.neff --html a.html {flags}"), 0, &[]);
        String::from_utf8(folder.read("a.html")).unwrap().contains("private words")
    };
    assert!(shows("\"/built/elsewhere/kernel.py\" 5 kernel=fill", ""));
    assert!(!shows("\"kernel.py\" 5 kernel=other", ""));
    for name in
        ["notes.txt", "settings.py", "link.py", &format!("{elsewhere}/far.py"), &format!("../..{elsewhere}/far.py")]
    {
        assert!(!shows(&format!("\"{name}\" 2 kernel=fill"), ""), "{name}");
    }
    assert!(!shows("\"notes.txt\" 2", "--source ."));
    assert!(
        shows("\"settings.py\" 2", "--source settings.py") && shows("\"far.py\" 2", &format!("--source {elsewhere}"))
    );
    folder.gives("hadal profile a.neff --source kernel.py --html kernel.py", 2, &[]);
}

#[test]
fn the_page_of_an_assembly_file_shows_its_text() {
    let folder = Folder::new();
    folder.write("own.hasm", fill(64) + "; a remark\n");
    folder.gives("hadal profile own.hasm --html own.html && grep -q 'a remark' own.html", 0, &[]);
}

#[test]
fn ranks_are_timed_together_or_one_alone() {
    let folder = Folder::new();
    let reduce = String::from_utf8(folder.read("examples/all_reduce.hasm")).unwrap();
    let late = reduce.replace(".engine pool", ".engine pool\n.repeat 1000\nnop\n.end");
    [&reduce, &late, &reduce].into_iter().zip(0..).for_each(|(text, rank)| folder.write(&format!("{rank}.hasm"), text));
    let all = folder.json("hadal profile {rank}.hasm --ranks 3 --html all.html");
    let figure = |rank: usize, name: &str| all["ranks"][rank][name].as_u64().unwrap();
    assert!(all["rank"] == 1 && figure(0, "waiting_ns") > 50_000 && figure(1, "waiting_ns") == 0, "{all}");
    assert!(figure(2, "exposed_ns") > figure(1, "exposed_ns"));
    folder.gives("grep -q 'repeat 1000' all.html && hadal profile 0.hasm --ranks 3", 0, &["not overlapped", "rank 2"]);

    let alone = folder.json("hadal profile {rank}.hasm --ranks 3 --rank 2");
    assert!(alone["rank"] == 2 && alone["world_size"] == 3 && alone["ranks"][0]["waiting_ns"] == 0, "{alone}");
    assert!(alone["estimated_ns"].as_u64() < all["estimated_ns"].as_u64());
    folder.gives("hadal profile 0.hasm --ranks 3 --rank 3", 2, &["no rank 3"]);
}
