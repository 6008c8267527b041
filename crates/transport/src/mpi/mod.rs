//! The transport between the processes of an MPI job.
//!
//! The library is loaded at run time, so that one build of Hadal works with MPICH, with Open MPI and with neither.

mod launcher;
mod library;

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use launcher::LIBRARY_VARIABLE;
use library::{Connection, end_job};

use crate::{Transport, check_peers};

/// The seconds within which all processes must join.
const JOINING_SECONDS: u32 = 120;
/// The seconds for which a process must be missing, since the launcher may still be starting it.
const MISSING_SECONDS: u32 = 3;

/// This process's rank in the MPI job that started it.
///
/// Dropping it waits until all ranks have dropped theirs. An exchange never returns the loss of a peer, since MPI cannot
/// take requests back: the launcher ends the job when a process dies, and a rank ends it when one that it needs has left.
pub struct Mpi {
    connection: Box<dyn Connection>,
    rank: usize,
    ranks: usize,
}

impl Mpi {
    /// Loads the launcher's MPI library, or the one that `HADAL_MPI_LIBRARY` names, and joins the job.
    ///
    /// # Errors
    ///
    /// Fails if no launcher started this process, if no library can be loaded or it is another launcher's, or if this
    /// process has joined before, which MPI allows only once.
    pub fn join() -> io::Result<Self> {
        static HAS_JOINED: AtomicBool = AtomicBool::new(false);
        let mut refusals = Vec::new();
        for path in launcher::libraries() {
            match library::load(&path) {
                Ok(_) if HAS_JOINED.swap(true, Ordering::Relaxed) => {
                    return Err(io::Error::other("a process can join an MPI job only once"));
                }
                Ok(library) => {
                    return watched(|| library::connect(library)).and_then(Self::new).map_err(|why| unfit(&path, &why));
                }
                Err(why) => refusals.push(why.to_string()),
            }
        }
        Err(io::Error::other(match refusals.first() {
            Some(why) => format!("no MPI library can be loaded ({why}); give its path in {LIBRARY_VARIABLE}"),
            None => "no MPI launcher started this process; use `mpirun -n N hadal ...`".into(),
        }))
    }

    /// A library that does not know the launcher makes each process a job of its own, and reports no error.
    fn new(connection: Box<dyn Connection>) -> io::Result<Self> {
        let (rank, ranks) = connection.place()?;
        match launcher::processes() {
            Some(started) if started != ranks => {
                Err(io::Error::other(format!("it finds {ranks} of the {started} processes that the launcher started")))
            }
            None if ranks == 1 => Err(io::Error::other("it finds no launcher")),
            _ => Ok(Self { connection, rank, ranks }),
        }
    }

    /// How many of the job's processes share this host, if the launcher says so.
    pub fn ranks_on_this_host(&self) -> Option<usize> {
        launcher::processes_here()
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.connection.leave(&Vec::from_iter((0..self.ranks).filter(|&peer| peer != self.rank)));
        }
    }
}

/// Joining waits for all processes, and MPICH's launcher takes no notice of one that ends before it has begun to join.
fn watched<T>(join: impl FnOnce() -> T) -> T {
    let (_joining, has_joined) = mpsc::channel::<()>();
    thread::spawn(move || {
        let mut missed = 0;
        for _ in 0..JOINING_SECONDS {
            if has_joined.recv_timeout(Duration::from_secs(1)) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            missed = if launcher::misses_a_process() { missed + 1 } else { 0 };
            if missed == MISSING_SECONDS {
                end_job("another process of the MPI job has ended without joining it");
            }
        }
        end_job(format_args!("not all processes of the MPI job have joined it within {JOINING_SECONDS} seconds"));
    });
    join()
}

fn unfit(library: &Path, why: &io::Error) -> io::Error {
    let advice = format!("give the path of the launcher's own in {LIBRARY_VARIABLE}");
    io::Error::other(format!("the MPI library {} cannot be used: {why}; {advice}", library.display()))
}

impl Transport for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.ranks
    }

    fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) -> io::Result<()> {
        check_peers(self, sends, receives)?;
        self.connection.exchange(sends, receives);
        Ok(())
    }
}
