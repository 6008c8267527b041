//! What crosses between C and Rust: exported functions, and pointers that have been checked for null.

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::settings::{Level, log};
use crate::status::{Failure, Outcome, Status};

/// The stack that loading and running may need, and what a thread with less is lent.
const STACK_NEEDED: usize = 1 << 20;
const STACK_LENT: usize = 4 << 20;

/// Exports functions under a symbol version. A body gives an [`Outcome`]; one with no return type returns its status.
///
/// Each function is `unsafe`: its caller promises that every pointer is null or is what the runtime's API describes.
macro_rules! exports {
    ($version:literal: $($(#[$note:meta])* fn $name:ident($($argument:tt: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$note])*
        #[cfg_attr(not(versioned), unsafe(no_mangle))]
        unsafe extern "C" fn $name($($argument: $type),*) -> exports!(@result $($result)?) {
            exports!(@return $crate::boundary::guarded(stringify!($name), || $body) $(, $result)?)
        }

        // Rust's own list of exports has no versions, so the symbol is made here.
        #[cfg(versioned)]
        std::arch::global_asm!(
            concat!(".globl hadal_", stringify!($name)),
            concat!(".type hadal_", stringify!($name), ", @function"),
            concat!("hadal_", stringify!($name), ": jmp {}"),
            concat!(".symver hadal_", stringify!($name), ", ", stringify!($name), "@@", $version),
            sym $name,
        );
    )*};
    (@result) => { $crate::status::Status };
    (@result $result:ty) => { $result };
    (@return $call:expr) => { $call.err().unwrap_or($crate::status::Status::SUCCESS) };
    (@return $call:expr, $result:ty) => { $call.unwrap_or_default() };
}

/// Runs the body of an export. A failure goes to the log, and no panic gets out.
pub fn guarded<T>(name: &str, body: impl FnOnce() -> Outcome<T>) -> Result<T, Status> {
    let panicked = || Failure::new(Status::FAILURE, "a fault in Hadal itself");
    let failure = match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| Err(panicked())) {
        Ok(value) => return Ok(value),
        Err(failure) => failure,
    };
    log(Level::Error, name, &format!("{}: {}", failure.status.name().to_string_lossy(), failure.message));
    Err(failure.status)
}

pub fn with_stack<T>(body: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_NEEDED, STACK_LENT, body)
}

fn null() -> Failure {
    Failure::new(Status::INVALID, "an argument is a null pointer")
}

/// A place where the caller wants a result. Only unsafe code can make one, and promises that it is null or writable.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    /// For a place whose address came as a number.
    ///
    /// # Safety
    /// The address is zero, or a `T` may be written there.
    pub unsafe fn at(address: usize) -> Self {
        Self(address as *mut T)
    }

    /// Fails before anything is made that would then be lost.
    pub fn checked(self) -> Outcome<Self> {
        if self.0.is_null() { Err(null()) } else { Ok(self) }
    }

    pub fn set(self, value: T) -> Outcome {
        // SAFETY: the caller's pointer is to a `T`.
        self.checked().map(|place| unsafe { place.0.write(value) })
    }

    /// For a result that the caller may decline with a null pointer.
    pub fn set_if_wanted(self, value: T) {
        _ = self.set(value);
    }

    /// # Safety
    /// The place holds a `T` already.
    pub unsafe fn replace(self, value: T) -> Outcome<T> {
        // SAFETY: the caller's promise.
        self.checked().map(|place| unsafe { place.0.replace(value) })
    }

    /// # Safety
    /// The place holds a `T` already.
    pub unsafe fn get(&self) -> Outcome<T>
    where
        T: Copy,
    {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_ref() }.copied().ok_or_else(null)
    }

    /// # Safety
    /// The place has room for all the values.
    pub unsafe fn set_all(self, values: &[T]) -> Outcome {
        // SAFETY: the caller's promise.
        self.checked().map(|place| unsafe { place.0.copy_from(values.as_ptr(), values.len()) })
    }

    /// Fills as much of a struct, which has no padding, as the caller's version of it has. Returns how much that is.
    ///
    /// # Safety
    /// The place has room for `size` bytes.
    pub unsafe fn set_part(self, value: T, size: usize) -> Outcome<usize> {
        let size = size.min(size_of::<T>());
        // SAFETY: the caller's promise.
        self.checked().map(|place| unsafe { place.0.cast::<u8>().copy_from((&raw const value).cast(), size) })?;
        Ok(size)
    }
}

/// An array that the caller gives, with its length elsewhere.
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T> In<T> {
    /// # Safety
    /// The array, unless it is null, has that many elements.
    pub unsafe fn slice(&self, length: usize) -> Outcome<&[T]> {
        match length {
            0 => Ok(&[]),
            _ if self.0.is_null() || length > isize::MAX as usize / size_of::<T>() => Err(null()),
            // SAFETY: the caller's promise.
            _ => Ok(unsafe { std::slice::from_raw_parts(self.0, length) }),
        }
    }
}

impl In<c_char> {
    /// # Safety
    /// The array, unless it is null, is a C string.
    pub unsafe fn text(&self) -> Outcome<String> {
        // SAFETY: the caller's promise.
        unsafe { self.slice(1).map(|_| CStr::from_ptr(self.0).to_string_lossy().into_owned()) }
    }
}

/// A C string in an array, cut short if need be.
pub fn characters<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).copied().filter(|_| at + 1 < N).unwrap_or(0))
}
