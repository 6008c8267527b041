//! The few functions of an MPI library that move bytes, in either of the two binary interfaces.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::process;
use std::ptr::null_mut;
use std::thread;
use std::time::{Duration, Instant};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::ended;

/// MPI counts in `int`, so a piece goes as messages of this size. Each that completes also shows that bytes are moving.
const MESSAGE: usize = 1 << 20;
/// MPI's own waits spin, which starves ranks that share a processor. This wait spins only so long, and then naps.
const SPIN: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(250);
/// How long the last bytes of a rank that has said goodbye may still be on their way.
const GRACE: Duration = Duration::from_secs(5);
/// The tags of messages.
const DATA: c_int = 0;
const GOODBYE: c_int = 1;
/// Any thread may call, one at a time. Both interfaces give it this number.
const THREAD_SERIALIZED: c_int = 2;

/// A library that has been initialised.
pub trait Connection: Send {
    /// This process's rank, and how many there are.
    fn place(&self) -> io::Result<(usize, usize)>;
    fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]);
    /// Waits until all `peers` leave too.
    fn leave(&mut self, peers: &[usize]);
}

/// Loads a library for good, since it leaves threads and handlers behind.
pub fn load(path: &Path) -> Result<&'static Library, libloading::Error> {
    // SAFETY: an MPI library's initialisers ask nothing of the caller. Open MPI's plugins need its symbols global.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) }.map(|library| &*Box::leak(Box::new(library)))
}

/// Tells the interface by the symbols that only it has, and initialises the library.
pub fn connect(library: &'static Library) -> io::Result<Box<dyn Connection>> {
    let address = |name| symbol::<usize>(library, name);
    if let (Ok(world), Ok(byte)) = (address("ompi_mpi_comm_world"), address("ompi_mpi_byte")) {
        Ok(Box::new(Interface::start(library, world, byte, 0)?))
    } else if address("MPIR_Dup_fn").is_ok() {
        Ok(Box::new(Interface::<c_int>::start(library, 0x4400_0000, 0x4c00_010d, 1)?))
    } else {
        Err(io::Error::other("it has the interface of neither MPICH nor Open MPI"))
    }
}

/// `T` is an address, or the type of the function of that name.
fn symbol<T: Copy>(library: &'static Library, name: &str) -> io::Result<T> {
    // SAFETY: each caller gives the type that the MPI standard declares, and the library is never unloaded.
    unsafe { library.get::<T>(name.as_bytes()) }.map(|symbol| *symbol).map_err(io::Error::other)
}

fn check(function: &str, code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::other(format!("{function} fails with MPI's code {code}"))) }
}

/// Takes a buffer, a count, a type, a peer, a tag and a communicator, and gives a request.
type Post<Handle> = unsafe extern "C" fn(*mut c_void, c_int, Handle, c_int, c_int, Handle, *mut Handle) -> c_int;

/// A `Handle` is an `int` in MPICH and its relatives, and an address in Open MPI.
struct Interface<Handle> {
    library: &'static Library,
    world: Handle,
    byte: Handle,
    status_ignore: usize,
    send: Post<Handle>,
    receive: Post<Handle>,
    test: unsafe extern "C" fn(*mut Handle, *mut c_int, usize) -> c_int,
    probe: unsafe extern "C" fn(c_int, c_int, Handle, *mut c_int, usize) -> c_int,
    finalize: unsafe extern "C" fn() -> c_int,
}

impl<Handle: Copy + Default> Interface<Handle> {
    fn start(library: &'static Library, world: Handle, byte: Handle, status_ignore: usize) -> io::Result<Self> {
        let (send, receive) = (symbol(library, "MPI_Isend")?, symbol(library, "MPI_Irecv")?);
        let (test, probe) = (symbol(library, "MPI_Test")?, symbol(library, "MPI_Iprobe")?);
        let finalize = symbol(library, "MPI_Finalize")?;
        let init: unsafe extern "C" fn(*mut c_int, *mut *mut *mut c_char, c_int, *mut c_int) -> c_int =
            symbol(library, "MPI_Init_thread")?;
        let mut provided = 0;
        // SAFETY: MPI takes null for the command line.
        check("MPI_Init_thread", unsafe { init(null_mut(), null_mut(), THREAD_SERIALIZED, &raw mut provided) })?;
        if provided < THREAD_SERIALIZED {
            return Err(io::Error::other("it was built without support for threads"));
        }
        Ok(Self { library, world, byte, status_ignore, send, receive, test, probe, finalize })
    }

    fn ask(&self, function: &str) -> io::Result<usize> {
        let (ask, mut answer): (unsafe extern "C" fn(Handle, *mut c_int) -> c_int, _) =
            (symbol(self.library, function)?, 0);
        // SAFETY: the function writes one `int`.
        check(function, unsafe { ask(self.world, &raw mut answer) }).map(|()| answer as usize)
    }

    fn transfer(&self, tag: c_int, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) {
        let incoming = receives.iter_mut().flat_map(|(peer, buffer)| {
            buffer.chunks_mut(MESSAGE).map(|it| (self.receive, *peer, it.as_mut_ptr(), it.len()))
        });
        let outgoing = sends.iter().flat_map(|&(peer, piece)| {
            piece.chunks(MESSAGE).map(move |it| (self.send, peer, it.as_ptr().cast_mut(), it.len()))
        });
        let post = |(post, peer, bytes, length): (Post<Handle>, usize, *mut u8, usize)| {
            let (mut request, length) = (Handle::default(), length as c_int);
            // SAFETY: this function holds the buffers until every request is complete, and a send only reads.
            require(unsafe { post(bytes.cast(), length, self.byte, peer as c_int, tag, self.world, &raw mut request) });
            (peer, request)
        };
        for (peer, request) in Vec::from_iter(incoming.chain(outgoing).map(post)) {
            self.wait(peer, request);
        }
    }

    fn wait(&self, peer: usize, mut request: Handle) {
        let (started, mut left) = (Instant::now(), None);
        loop {
            let (mut is_complete, mut has_left) = (0, 0);
            // SAFETY: the request is live. Testing it moves all the others on too.
            require(unsafe { (self.test)(&raw mut request, &raw mut is_complete, self.status_ignore) });
            if is_complete != 0 {
                return;
            }
            if started.elapsed() < SPIN {
                thread::yield_now();
                continue;
            }
            // SAFETY: it writes one `int`.
            require(unsafe { (self.probe)(peer as c_int, GOODBYE, self.world, &raw mut has_left, self.status_ignore) });
            if has_left != 0 && left.get_or_insert_with(Instant::now).elapsed() > GRACE {
                end_job(ended(peer));
            }
            thread::sleep(NAP);
        }
    }
}

/// Ends this process, upon which the launcher ends the others. A call that cannot complete leaves no other way out: it
/// never returns, or its request still points into the caller's buffer.
pub fn end_job(why: impl Display) -> ! {
    eprintln!("error: {why}");
    process::exit(1)
}

fn require(code: c_int) {
    check("a request", code).unwrap_or_else(|why| end_job(why));
}

impl<Handle: Copy + Default + Send> Connection for Interface<Handle> {
    fn place(&self) -> io::Result<(usize, usize)> {
        Ok((self.ask("MPI_Comm_rank")?, self.ask("MPI_Comm_size")?))
    }

    fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) {
        self.transfer(DATA, sends, receives);
    }

    fn leave(&mut self, peers: &[usize]) {
        let (sends, mut bytes) = (Vec::from_iter(peers.iter().map(|&peer| (peer, &[0][..]))), vec![0; peers.len()]);
        self.transfer(GOODBYE, &sends, &mut Vec::from_iter(peers.iter().copied().zip(bytes.chunks_mut(1))));
        // SAFETY: no request is live outside `transfer`.
        require(unsafe { (self.finalize)() });
    }
}
