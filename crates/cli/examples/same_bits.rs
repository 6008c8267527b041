//! Checks that each program below a folder gives the same bits under each schedule, thread count and SIMD level.
//!
//! `cargo run --release --example same_bits -- FOLDER`

use std::error::Error;
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, ExitCode, Output};
use std::{env, fs};

use hadal_files::one_line;
use hadal_numerics::Simd;

/// A process chooses its SIMD level once, so each run is a process: this one again, acting as `hadal`.
const AS_HADAL: &str = "--as-hadal";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn hadal(command: &str, program: &Path, flags: &[impl AsRef<OsStr>], simd: Simd) -> Result<Output> {
    let mut process = Command::new(env::current_exe()?);
    process.args([AS_HADAL, command]).args(flags).arg("--").arg(program);
    Ok(process.env("HADAL_SIMD", simd.name()).output()?)
}

/// The schedule, the threads and the SIMD level of each run. Each after the first differs from it in one respect.
fn variants() -> Vec<(&'static str, &'static str, Simd)> {
    let best = Simd::best();
    let mut variants = Vec::from_iter(["eager", "lazy", "1", "2"].map(|schedule| (schedule, "1", best)));
    variants.extend(["2", "3", "8"].map(|threads| ("eager", threads, best)));
    variants.extend(
        Simd::available().into_iter().filter(|simd| simd.name() != best.name()).map(|simd| ("eager", "1", simd)),
    );
    variants
}

/// Fails with the first run that does not end well, or that differs from the first.
fn compare(program: &Path, saved: &Path) -> Result<()> {
    let mut first = None;
    for (schedule, threads, simd) in variants() {
        // One checked run keeps garbage, which is the same every time, from passing for a result.
        let unchecked = first.is_some().then_some(OsStr::new("--unchecked"));
        let flags = ["--random", "0", "--schedule", schedule, "--threads", threads, "--output"];
        let flags = Vec::from_iter(flags.map(OsStr::new).into_iter().chain([saved.as_os_str()]).chain(unchecked));
        let (run, level) = (hadal("run", program, &flags, simd)?, simd.name());
        let variant = format!("--schedule {schedule} --threads {threads} and HADAL_SIMD={level}");
        if !run.status.success() {
            let error = String::from_utf8_lossy(&run.stderr);
            return Err(format!("fails with {variant}: {}", error.lines().next().unwrap_or_default()).into());
        }
        let bits = fs::read(saved)?;
        if *first.get_or_insert_with(|| bits.clone()) != bits {
            return Err(format!("differs with {variant}").into());
        }
    }
    Ok(())
}

fn main() -> Result<ExitCode> {
    let folder = match &Vec::from_iter(env::args_os().skip(1))[..] {
        [first, ..] if first == AS_HADAL => return Ok(hadal_cli::main(env::args_os().skip(1)).into()),
        [folder] => Path::new(folder).to_owned(),
        _ => return Err("name one folder of programs".into()),
    };
    let listed = hadal("info", &folder, &["--json"], Simd::best())?;
    let listing: serde_json::Value = serde_json::from_slice(&listed.stdout).unwrap_or_default();
    let programs = listing["programs"].as_array().ok_or("this is not a folder of programs")?;
    let (scratch, mut failures) = (tempfile::tempdir()?, 0);
    for path in programs.iter().filter_map(|program| program["path"].as_str()) {
        let compared = compare(&folder.join(path), &scratch.path().join("outputs.npz"));
        failures += usize::from(compared.is_err());
        println!("{}  {}", one_line(path), compared.map_or_else(|why| why.to_string(), |()| "same bits".into()));
    }
    println!(
        "{} of {} programs gave the same bits in {} runs",
        programs.len() - failures,
        programs.len(),
        variants().len()
    );
    Ok(ExitCode::from(u8::from(failures > 0)))
}
