//! Fits the profiler's costs to device traces, and can give its error with each group of them left out in turn.
//!
//! ```sh
//! cargo run --release -p hadal-analysis --example fit -- FOLDER --leave-out
//! ```
//!
//! Each folder below `FOLDER` that has one `.neff` file and one `.ntff` file is a sample. The topmost folder on the way
//! to it is its group.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hadal_analysis::{Analysis, Calibration};
use hadal_machine::{Program, Tensor};

/// The NEFFs and the traces in each folder.
fn find(root: &Path) -> walkdir::Result<BTreeMap<PathBuf, [Vec<PathBuf>; 2]>> {
    let mut folders = BTreeMap::<_, [Vec<_>; 2]>::new();
    for entry in walkdir::WalkDir::new(root).follow_links(true) {
        let path = entry?.into_path();
        let kind =
            ["neff", "ntff"].iter().position(|kind| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(kind)));
        if let Some((kind, folder)) = kind.zip(path.parent()) {
            folders.entry(folder.to_owned()).or_default()[kind].push(path);
        }
    }
    folders.retain(|_, [_, traces]| !traces.is_empty());
    Ok(folders)
}

fn fit(root: &Path, leave_out: bool) -> Result<(), Box<dyn Error>> {
    let about = |path: &Path, why: &dyn std::fmt::Display| format!("{}: {why}", path.display());
    let mut samples = Vec::new();
    for (folder, [neffs, traces]) in find(root)? {
        let ([neff], [trace]) = (&neffs[..], &traces[..]) else {
            return Err(about(&folder, &"a sample needs one .neff file and one .ntff file").into());
        };
        let program = Program::load(neff).map_err(|why| about(neff, &why))?;
        samples.push((folder, program, std::fs::read(trace).map_err(|why| about(trace, &why))?));
    }
    if samples.is_empty() {
        return Err(about(root, &"there is no .ntff file below it").into());
    }
    let mut calibration = Calibration::default();
    for (folder, program, trace) in &samples {
        let specs = program.inputs().iter().filter(|_| program.needs_data());
        let inputs = specs.map(|spec| Tensor::random(spec.clone(), 0)).collect::<Result<_, _>>()?;
        let mut parts = folder.strip_prefix(root)?.iter();
        let (group, name) = (parts.next().unwrap_or_default().to_string_lossy(), parts.as_path().to_string_lossy());
        calibration
            .add(&group, &name, &mut Analysis::new(program, inputs), trace)
            .map_err(|why| about(folder, &why))?;
    }
    print!("{}", calibration.fit(leave_out));
    Ok(())
}

fn main() -> ExitCode {
    let outcome = match &Vec::from_iter(std::env::args_os().skip(1))[..] {
        [root] => fit(root.as_ref(), false),
        [root, flag] if flag == "--leave-out" => fit(root.as_ref(), true),
        _ => Err("usage: fit FOLDER [--leave-out]".into()),
    };
    outcome.map_or_else(
        |why| {
            eprintln!("error: {why}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}
