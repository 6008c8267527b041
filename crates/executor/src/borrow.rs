//! All of the crate's `unsafe`: leases on memory that threads share, and loans of a closure to other threads.
//!
//! It relies on one thing from the rest of the crate: leases with conflicting claims never exist together, and the end
//! of the one happens before the start of the other. `model.rs` checks that with loom, and debug builds at each lease.
#![allow(unsafe_code)]

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;

use crate::claim::{Claim, PLANES};
use crate::sync::{RwLock, held, spin};

/// Bytes that bodies claim, with whatever owns them.
pub struct Memory {
    bytes: NonNull<[u8]>,
    /// From `Box::leak`. It is not used while `bytes` is.
    owner: Option<NonNull<dyn Any + Send + Sync>>,
    pub(crate) is_writable: bool,
    /// The bytes from the start of one plane to that of the next.
    stride: usize,
    /// Claims are filed by the stretches of `1 << shift` bytes that they touch.
    pub(crate) shift: u32,
}

// SAFETY: The owner can be sent and shared, and the bytes are reached only through leases.
unsafe impl Send for Memory {}
// SAFETY: As above.
unsafe impl Sync for Memory {}

impl Memory {
    /// One plane, which can be written.
    pub fn writable<T: Any + Send + Sync>(owner: T, bytes: impl FnOnce(&mut T) -> &mut [u8]) -> Self {
        let mut owner = NonNull::from(Box::leak(Box::new(owner)));
        // SAFETY: Nothing else points to the owner yet.
        Self::new(bytes(unsafe { owner.as_mut() }).into(), owner, true)
    }

    /// One plane, which can only be read.
    pub fn read_only<T: Any + Send + Sync>(owner: T, bytes: impl FnOnce(&T) -> &[u8]) -> Self {
        let owner = NonNull::from(Box::leak(Box::new(owner)));
        // SAFETY: Nothing else points to the owner yet.
        Self::new(bytes(unsafe { owner.as_ref() }).into(), owner, false)
    }

    /// It has no bytes. Claims on it put bodies in order that share something else.
    pub fn tokens() -> Self {
        Self::writable((), |()| &mut [])
    }

    fn new(bytes: NonNull<[u8]>, owner: NonNull<dyn Any + Send + Sync>, is_writable: bool) -> Self {
        Self { bytes, owner: Some(owner), is_writable, stride: bytes.len(), shift: usize::BITS - 1 }
    }

    /// The same bytes, cut into [`PLANES`] planes.
    pub fn in_planes(mut self) -> Self {
        self.stride = self.bytes.len() / PLANES;
        self
    }

    /// Says how long its claims usually are at most, which makes conflicts quicker to find.
    pub fn claimed_by(mut self, bytes: usize) -> Self {
        self.shift = bytes.ilog2();
        self
    }

    /// Gives its owner back, if that has this type.
    pub fn into_owner<T: Any>(mut self) -> Option<T> {
        self.take_owner()?.downcast().ok().map(|owner| *owner)
    }

    fn take_owner(&mut self) -> Option<Box<dyn Any + Send + Sync>> {
        // SAFETY: The pointer is a box's, and both callers end the memory, which no lease outlives.
        self.owner.take().map(|owner| unsafe { Box::from_raw(owner.as_ptr()) })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.take_owner();
    }
}

/// An executor's memories.
pub(crate) struct Memories {
    pub all: Vec<Memory>,
    /// In debug builds, the claims of the present leases, each with the lease's planes.
    leased: std::sync::Mutex<Vec<Claim>>,
}

impl Memories {
    pub fn new(all: Vec<Memory>) -> Self {
        Self { all, leased: Default::default() }
    }

    /// Runs a body with a lease on the part of its claims that lies in some planes. See the module's condition.
    #[inline]
    pub fn lease<R>(&self, claims: &[Claim], planes: u8, body: impl FnOnce(Lease) -> R) -> R {
        let _entry = cfg!(debug_assertions).then(|| {
            let claims = Vec::from_iter(claims.iter().map(|&it| Claim { planes: it.planes & planes, ..it }));
            let mut leased = held(self.leased.lock());
            assert!(!leased.iter().any(|other| claims.iter().any(|own| own.conflicts(other))), "leases conflict");
            leased.extend(&claims);
            Entry(self, claims)
        });
        body(Lease { memories: &self.all, claims, planes })
    }
}

/// Takes a lease's claims off the list again.
struct Entry<'a>(&'a Memories, Vec<Claim>);

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let mut leased = held(self.0.leased.lock());
        for claim in &self.1 {
            leased.iter().position(|it| it == claim).map(|position| leased.swap_remove(position));
        }
    }
}

/// A body's access to what it has claimed. Each method panics unless a part lies inside one claim.
pub struct Lease<'a> {
    memories: &'a [Memory],
    claims: &'a [Claim],
    planes: u8,
}

impl Lease<'_> {
    /// The bytes of a part that has one plane.
    #[inline(always)]
    fn locate(&self, Claim { memory, planes, writes, start, end }: Claim) -> NonNull<[u8]> {
        self.find(memory, planes, writes, start, end)
    }

    /// It takes the fields in registers. To pass them through memory would wait for all the stores of the last kernel.
    #[inline(never)]
    fn find(&self, memory: u32, planes: u8, writes: bool, start: usize, end: usize) -> NonNull<[u8]> {
        let part = Claim { memory, planes, writes, start, end };
        let is_claimed = planes & self.planes != 0 && self.claims.iter().any(|claim| claim.allows(&part));
        let (pages, plane) = (&self.memories[memory as usize], planes.trailing_zeros() as usize);
        let is_inside =
            planes == 1 << (plane % PLANES) && end <= pages.stride && plane * pages.stride + end <= pages.bytes.len();
        if !(is_claimed && is_inside && (pages.is_writable || !writes)) {
            refuse(Claim { memory, planes, writes, start, end });
        }
        // SAFETY: The offset is inside the memory.
        let first = unsafe { pages.bytes.cast::<u8>().add(plane * pages.stride + start) };
        NonNull::slice_from_raw_parts(first, end - start)
    }

    /// A part that has one plane, to read.
    #[inline]
    pub fn get<T: Pod>(&self, part: Claim) -> &[T] {
        // SAFETY: No other lease can write it, and this one cannot while it is borrowed.
        bytemuck::cast_slice(unsafe { self.locate(part).as_ref() })
    }

    /// A part that has one plane, to write.
    #[inline]
    pub fn get_mut<T: Pod>(&mut self, part: Claim) -> &mut [T] {
        // SAFETY: No other lease can reach it, and this one cannot while it is borrowed.
        bytemuck::cast_slice_mut(unsafe { self.locate(Claim { writes: true, ..part }).as_mut() })
    }

    /// Parts that do not overlap, each by plane and to write, and all the rest to read. Other planes are empty.
    #[inline]
    pub fn split<const N: usize>(&mut self, parts: [Claim; N]) -> ([[&mut [u8]; PLANES]; N], Reader<'_, N>) {
        assert!((0..N).all(|one| !parts[..one].iter().any(|other| other.overlaps(&parts[one]))), "parts overlap");
        let plane = |part: Claim, plane: usize| match part.planes >> plane & 1 {
            0 => &mut [],
            // SAFETY: As in `get_mut`. The parts are apart, and the reader keeps off them.
            _ => unsafe { self.locate(Claim { writes: true, ..part.in_plane(plane) }).as_mut() },
        };
        (parts.map(|part| std::array::from_fn(|index| plane(part, index))), Reader { lease: self, taken: parts })
    }

    /// All of it, to read.
    #[inline]
    pub fn reader(&self) -> Reader<'_, 0> {
        Reader { lease: self, taken: [] }
    }
}

/// What is left of a lease that has been [split](Lease::split).
#[derive(Clone, Copy)]
pub struct Reader<'a, const N: usize> {
    lease: &'a Lease<'a>,
    taken: [Claim; N],
}

impl<'a, const N: usize> Reader<'a, N> {
    /// A part that has one plane.
    #[inline]
    pub fn get<T: Pod>(&self, part: Claim) -> &'a [T] {
        if self.taken.iter().any(|taken| taken.overlaps(&part)) {
            refuse(part);
        }
        self.lease.get(part)
    }

    /// A part by plane. Its other planes are empty.
    #[inline]
    pub fn planes<T: Pod>(&self, part: Claim) -> [&'a [T]; PLANES] {
        std::array::from_fn(|plane| if part.planes >> plane & 1 == 0 { &[] } else { self.get(part.in_plane(plane)) })
    }
}

#[cold]
fn refuse(part: Claim) -> ! {
    panic!("the lease does not allow {part:?}")
}

/// A closure that any thread may call until its lender takes it back.
#[derive(Clone)]
pub(crate) struct Loan(Arc<RwLock<Option<&'static (dyn Fn() + Sync)>>>);

impl Loan {
    /// Lends `closure` while `meanwhile` runs, and then waits for the calls that have begun.
    pub fn during(closure: &(dyn Fn() + Sync), meanwhile: impl FnOnce(&Self)) {
        // SAFETY: It is called only under the lock, from which `Recall` removes it before this function returns or unwinds.
        let closure = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(closure) };
        meanwhile(&Recall(Self(Arc::new(RwLock::new(Some(closure))))).0);
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn call(&self) {
        if let Some(closure) = *held(self.0.read()) {
            closure();
        }
    }
}

struct Recall(Loan);

impl Drop for Recall {
    fn drop(&mut self) {
        let lock = &self.0.0;
        *spin(|| lock.try_write().ok()).unwrap_or_else(|| held(lock.write())) = None;
    }
}
