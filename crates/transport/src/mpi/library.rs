//! The few functions of an MPI library that move bytes, in either of the two binary interfaces.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::io;
use std::path::Path;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

/// MPI counts in `int`, so a piece goes as messages of this size. Each that completes also shows that bytes are moving.
const MESSAGE: usize = 1 << 20;
/// MPI's own waits spin, which starves ranks that share a processor. This wait spins only so long, and then naps.
const SPIN: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(250);
/// Any thread may call, one at a time. Both interfaces give it this number.
const THREAD_SERIALIZED: c_int = 2;

/// A library that has been initialised.
pub trait Connection: Send {
    /// This process's rank, and how many there are.
    fn place(&self) -> io::Result<(usize, usize)>;
    fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]);
    fn finalize(&mut self) -> io::Result<()>;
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
    if code == 0 { Ok(()) } else { Err(io::Error::other(format!("{function} fails with the code {code}"))) }
}

/// Takes a buffer, a count, a type, a peer, a tag and a communicator, and gives a request.
type Post<Handle> = unsafe extern "C" fn(*mut c_void, c_int, Handle, c_int, c_int, Handle, *mut Handle) -> c_int;

/// A `Handle` is an `int` in MPICH and its relatives, and an address in Open MPI.
///
/// MPI's default handler stays in place, so an error in the library ends the whole job. That is the only sound end for
/// requests that still point into a caller's buffers.
struct Interface<Handle> {
    library: &'static Library,
    world: Handle,
    byte: Handle,
    status_ignore: usize,
    send: Post<Handle>,
    receive: Post<Handle>,
    test: unsafe extern "C" fn(*mut Handle, *mut c_int, usize) -> c_int,
}

impl<Handle: Copy + Default> Interface<Handle> {
    fn start(library: &'static Library, world: Handle, byte: Handle, status_ignore: usize) -> io::Result<Self> {
        let (send, receive) = (symbol(library, "MPI_Isend")?, symbol(library, "MPI_Irecv")?);
        let test = symbol(library, "MPI_Test")?;
        let init: unsafe extern "C" fn(*mut c_int, *mut *mut *mut c_char, c_int, *mut c_int) -> c_int =
            symbol(library, "MPI_Init_thread")?;
        let mut provided = 0;
        // SAFETY: MPI takes null for the command line.
        check("MPI_Init_thread", unsafe { init(null_mut(), null_mut(), THREAD_SERIALIZED, &raw mut provided) })?;
        if provided < THREAD_SERIALIZED {
            return Err(io::Error::other("it was built without support for threads"));
        }
        Ok(Self { library, world, byte, status_ignore, send, receive, test })
    }

    fn ask(&self, function: &str) -> io::Result<usize> {
        let (ask, mut answer): (unsafe extern "C" fn(Handle, *mut c_int) -> c_int, _) =
            (symbol(self.library, function)?, 0);
        // SAFETY: the function writes one `int`.
        check(function, unsafe { ask(self.world, &raw mut answer) }).map(|()| answer as usize)
    }

    /// # Safety
    /// The bytes stay valid, and untouched by others, until the request is complete.
    unsafe fn post(&self, post: Post<Handle>, peer: usize, bytes: *mut u8, length: usize) -> Handle {
        let mut request = Handle::default();
        // SAFETY: the caller's promise.
        let code =
            unsafe { post(bytes.cast(), length as c_int, self.byte, peer as c_int, 0, self.world, &mut request) };
        abort_on(code);
        request
    }

    fn wait(&self, mut request: Handle) {
        let started = Instant::now();
        loop {
            let mut is_complete = 0;
            // SAFETY: the request is live. Testing it moves all the others on too.
            abort_on(unsafe { (self.test)(&raw mut request, &raw mut is_complete, self.status_ignore) });
            match is_complete {
                0 if started.elapsed() < SPIN => std::thread::yield_now(),
                0 => std::thread::sleep(NAP),
                _ => return,
            }
        }
    }
}

/// For a launcher that has replaced MPI's default handler.
fn abort_on(code: c_int) {
    if let Err(why) = check("an MPI request", code) {
        eprintln!("error: {why}");
        std::process::abort();
    }
}

impl<Handle: Copy + Default + Send> Connection for Interface<Handle> {
    fn place(&self) -> io::Result<(usize, usize)> {
        Ok((self.ask("MPI_Comm_rank")?, self.ask("MPI_Comm_size")?))
    }

    fn exchange(&mut self, sends: &[(usize, &[u8])], receives: &mut [(usize, &mut [u8])]) {
        let mut requests = Vec::new();
        for (peer, buffer) in receives {
            for message in buffer.chunks_mut(MESSAGE) {
                // SAFETY: this function holds the buffers until every request is complete.
                requests.push(unsafe { self.post(self.receive, *peer, message.as_mut_ptr(), message.len()) });
            }
        }
        for &(peer, piece) in sends {
            for message in piece.chunks(MESSAGE) {
                // SAFETY: as above, and a send only reads.
                requests.push(unsafe { self.post(self.send, peer, message.as_ptr().cast_mut(), message.len()) });
            }
        }
        requests.into_iter().for_each(|request| self.wait(request));
    }

    fn finalize(&mut self) -> io::Result<()> {
        let finalize: unsafe extern "C" fn() -> c_int = symbol(self.library, "MPI_Finalize")?;
        // SAFETY: no request is live outside `exchange`.
        check("MPI_Finalize", unsafe { finalize() })
    }
}
