//! What the launcher that started this process says of itself, and so which MPI library is its own.

use std::env;
use std::fs;
use std::path::PathBuf;

/// Names the library, where the launcher's own is not found.
pub const LIBRARY_VARIABLE: &str = "HADAL_MPI_LIBRARY";

const OPEN_MPI: &[&str] = &["libmpi.so.40", "libmpi.40.dylib"];
const MPICH: &[&str] = &["libmpi.so.12", "libmpich.so.12", "libmpi.12.dylib"];
/// The programs that start the processes of one host, for both families.
const STARTERS: [&str; 6] = ["hydra_pmi_proxy", "orted", "orterun", "prte", "prted", "prterun"];

fn first_number(variables: &[&str]) -> Option<usize> {
    variables.iter().find_map(|name| env::var(name).ok()?.parse().ok())
}

/// How many processes the launcher started.
pub fn processes() -> Option<usize> {
    first_number(&["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"])
}

/// How many of them are on this host.
pub fn processes_here() -> Option<usize> {
    first_number(&["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"])
}

/// The libraries to try, best first. There are none if no launcher is in sight.
pub fn libraries() -> Vec<PathBuf> {
    if let Some(chosen) = env::var_os(LIBRARY_VARIABLE).filter(|it| !it.is_empty()) {
        return vec![chosen.into()];
    }
    let is_set = |name| env::var_os(name).is_some();
    let names = match () {
        () if is_set("OMPI_COMM_WORLD_SIZE") => OPEN_MPI.to_vec(),
        () if is_set("PMI_SIZE") || is_set("PMI_PORT") => MPICH.to_vec(),
        () if is_set("PMIX_RANK") => [OPEN_MPI, MPICH].concat(),
        () => Vec::new(),
    };
    // The launcher's own installation need not be on the dynamic loader's path, where another may be.
    let folders = installation().into_iter().flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]);
    let beside = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    beside.filter(|path| path.exists()).chain(names.iter().map(PathBuf::from)).collect()
}

/// A field of a process's status, where the system has `/proc`.
fn status(process: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(field))?.trim().into())
}

fn parent(process: u32) -> Option<u32> {
    status(process, "PPid:")?.parse().ok()
}

/// The launcher's process among this one's ancestors, and its program. Scripts may stand between the two.
fn starter() -> Option<(u32, PathBuf)> {
    std::iter::successors(Some(std::process::id()), |&process| parent(process))
        .filter_map(|process| Some((process, fs::read_link(format!("/proc/{process}/exe")).ok()?)))
        .find(|(_, program)| STARTERS.iter().any(|name| program.ends_with(name)))
}

/// The folder above the launcher's `bin`.
fn installation() -> Option<PathBuf> {
    Some(starter()?.1.parent()?.parent()?.into())
}

/// Whether fewer of the launcher's processes are alive on this host than it was to start.
pub fn misses_a_process() -> bool {
    let (Some((starter, _)), Some(started), Ok(entries)) = (starter(), processes_here(), fs::read_dir("/proc")) else {
        return false;
    };
    let is_alive = |&process: &u32| status(process, "State:").is_some_and(|state| !state.starts_with('Z'));
    let processes = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    processes.filter(|&process| parent(process) == Some(starter)).filter(is_alive).count() < started
}
