//! Each `console` block of the docs is a session, which must print what it shows. `HADAL_BLESS=1` rewrites them.

use std::fs;

use crate::{Folder, root};

const FENCE: &str = "```console\n";

/// Runs the commands after `$ `, each with the lines after `(hadal) ` as its input.
fn replay(folder: &Folder, session: &str) -> String {
    let one = |part: &str| {
        let command = part.lines().next().unwrap();
        let script = String::from_iter(part.split_inclusive('\n').filter_map(|line| line.strip_prefix("(hadal) ")));
        folder.write("script", script);
        format!("$ {command}\n{}", folder.shell(&format!("{{ {command}; }} <script")).1)
    };
    format!("\n{session}").split("\n$ ").skip(1).map(|part| one(&format!("{part}\n"))).collect()
}

#[test]
fn the_sessions_in_the_docs_are_true() {
    let pages = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut sessions = 0;
    for path in pages.chain([root().join("README.md")]).filter(|path| path.extension().is_some_and(|it| it == "md")) {
        let (page, folder) = (fs::read_to_string(&path).unwrap(), Folder::new());
        let mut parts = Vec::from_iter(page.split(FENCE).map(String::from));
        for part in &mut parts[1..] {
            let (session, rest) = part.split_once("```").unwrap();
            let actual = replay(&folder, session);
            assert!(actual == session || std::env::var_os("HADAL_BLESS").is_some(), "{path:?} should show\n{actual}");
            (*part, sessions) = (format!("{actual}```{rest}"), sessions + 1);
        }
        if parts.join(FENCE) != page {
            fs::write(&path, parts.join(FENCE)).unwrap();
        }
    }
    assert!(sessions > 3);
}
