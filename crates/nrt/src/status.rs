//! The runtime's statuses.

use std::ffi::{CStr, c_char};
use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

macro_rules! statuses {
    ($($name:ident = $code:literal,)*) => {
        impl Status {
            $(pub const $name: Self = Self($code);)*

            pub fn name(self) -> &'static CStr {
                let name = match self {
                    $(Self::$name => concat!("NRT_", stringify!($name), "\0"),)*
                    _ => "UNKNOWN STATUS\0",
                };
                CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default()
            }
        }
    };
}

statuses! {
    SUCCESS = 0, FAILURE = 1, INVALID = 2, INVALID_HANDLE = 3, RESOURCE = 4, TIMEOUT = 5, HW_ERROR = 6,
    QUEUE_FULL = 7, LOAD_NOT_ENOUGH_NC = 9, UNSUPPORTED_NEFF_VERSION = 10, FAIL_HOST_MEM_ALLOC = 11,
    UNINITIALIZED = 13, CLOSED = 14, QUEUE_EMPTY = 15, EXEC_UNIT_UNRECOVERABLE = 101, EXEC_BAD_INPUT = 1002,
    EXEC_COMPLETED_WITH_NUM_ERR = 1003, EXEC_COMPLETED_WITH_ERR = 1004, EXEC_NC_BUSY = 1005,
    EXEC_OOB = 1006, COLL_PENDING = 1100, EXEC_HW_ERR_COLLECTIVES = 1200, EXEC_HW_ERR_HBM_UE = 1201,
    EXEC_HW_ERR_NC_UE = 1202, EXEC_HW_ERR_DMA_ABORT = 1203, EXEC_SW_NQ_OVERFLOW = 1204,
    EXEC_HW_ERR_REPAIRABLE_HBM_UE = 1205, NETWORK_PROXY_FAILURE = 1206,
}

pub struct Failure {
    pub status: Status,
    pub message: String,
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    pub fn new(status: Status, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }
}

/// Fails with the named status unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $status:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::status::Failure::new($crate::status::Status::$status, format_args!($($message)+)));
        }
    };
}
pub(crate) use ensure;

exports! { "NRT_2.0.0":
    fn nrt_get_status_as_str(status: Status) -> *const c_char {
        Ok(status.name().as_ptr())
    }
}
