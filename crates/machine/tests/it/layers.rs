//! Keeps the crate in layers: a folder uses only the folders before it, and no files need each other.

use std::collections::{BTreeMap, BTreeSet};

use crate::root;

const LAYERS: [&str; 8] = ["base", "image", "state", "datapath", "lower", "ops", "run", "world"];

/// Each module's code without its comments, by its path: `ops::pe::load`.
fn modules() -> BTreeMap<String, String> {
    let source = root().join("crates/machine/src");
    let files = walkdir::WalkDir::new(&source).min_depth(2).into_iter().map(|entry| entry.unwrap().into_path());
    let module = |file: std::path::PathBuf| {
        let path = file.strip_prefix(&source).unwrap().with_extension("");
        let text = std::fs::read_to_string(&file).unwrap();
        let lines =
            text.lines().take_while(|line| *line != "#[cfg(test)]").filter(|line| !line.trim().starts_with("//"));
        (Vec::from_iter(path.iter().map(|part| part.to_str().unwrap())).join("::"), Vec::from_iter(lines).join("\n"))
    };
    files.filter(|file| file.is_file() && !file.ends_with("mod.rs")).map(module).collect()
}

/// The modules that a module names. A path to a folder counts for all the modules in it.
fn needs<'m>(module: &str, modules: &'m BTreeMap<String, String>) -> BTreeSet<&'m str> {
    let folder = module.rsplit_once("::").unwrap().0;
    // The macros name the crate as `$crate`, and only to reach their own module.
    let code = modules[module].replace("$crate::", "").replace("super::", &format!("crate::{folder}::"));
    let mut paths = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let (path, after) = rest.split_at(rest.find(|it: char| !it.is_alphanumeric() && !"_:".contains(it)).unwrap());
        match after.strip_prefix('{').and_then(|list| list.split_once('}')) {
            Some((list, _)) => paths
                .extend(list.split(',').map(str::trim).filter(|it| !it.is_empty()).map(|it| format!("{path}{it}::"))),
            None => paths.push(format!("{path}::")),
        }
    }
    let resolve = |path: &String| {
        let is_meant = |it: &&str| path.starts_with(&format!("{it}::")) || it.starts_with(path);
        let found = Vec::from_iter(modules.keys().map(String::as_str).filter(is_meant));
        assert!(!found.is_empty(), "{module} must import {path} from the module that defines it");
        found
    };
    paths.iter().flat_map(resolve).collect()
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let modules = modules();
    let layer = |module: &str| LAYERS.iter().position(|layer| module.split("::").next() == Some(layer)).expect(module);
    for module in modules.keys() {
        for needed in needs(module, &modules) {
            assert!(layer(needed) <= layer(module), "{module} uses {needed}");
        }
    }
    let manifest = std::fs::read_to_string(root().join("crates/machine/Cargo.toml")).unwrap();
    assert!(!manifest.split("[dev-dependencies]").next().unwrap().contains("hadal-asm"));
}

#[test]
fn no_modules_need_each_other() {
    let modules = modules();
    let mut left = BTreeMap::from_iter(modules.keys().map(|module| (module.as_str(), needs(module, &modules))));
    assert!(left["run::turn"].contains("ops::dispatch"));
    while let Some(free) = left.iter().find(|(_, needs)| needs.iter().all(|it| !left.contains_key(it))).map(|it| *it.0)
    {
        left.remove(free);
    }
    assert!(left.is_empty(), "there is a circle among {:?}", left.keys());
}
