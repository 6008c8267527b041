//! The instance that the library stands for, a trn2.48xlarge, and the library's version.

use std::ffi::c_int;

use crate::boundary::{Out, characters};
use crate::runtime::runtime;
use crate::settings::{self, CORES};
use crate::status::{Outcome, ensure};

const VERSION: [u64; 4] = [2, 0, 0, 0];
/// The codes of Trn2 and of its 48xlarge size.
const TRN2: u32 = 5;
const LARGEST: u32 = 7;
const DEVICES: u32 = 16;
/// The physical cores in each logical one, by default.
const LOGICAL_CORE_SIZE: u32 = 2;

#[repr(C)]
struct Version {
    numbers: [u64; 4],
    detail: [u8; 128],
    git_hash: [u8; 64],
}

#[repr(C)]
struct CollectivesVersion {
    numbers: [u64; 4],
    git_hash: [u8; 16],
    compatibility: u64,
}

#[repr(C)]
struct Instance {
    family: u32,
    size: u32,
    architecture: [u8; 16],
    revision: [u8; 8],
}

fn visible() -> Outcome<u32> {
    runtime(|runtime| Ok(runtime.cores)).or_else(|_| settings::visible_cores())
}

exports! { "NRT_2.0.0":
    fn nrt_get_version(version: Out<Version>, size: usize) {
        ensure!(size >= size_of_val(&VERSION), INVALID, "{size} bytes cannot hold a version");
        let detail = characters(concat!("Hadal ", env!("CARGO_PKG_VERSION"), ", an emulator"));
        // SAFETY: the caller's struct has that size.
        unsafe { version.set_part(Version { numbers: VERSION, detail, git_hash: [0; 64] }, size) }.map(drop)
    }

    fn nrt_get_instance_info(instance: Out<Instance>, size: usize) {
        let own = Instance { family: TRN2, size: LARGEST, architecture: characters("cayman"), revision: characters("hadal") };
        // SAFETY: the caller's struct has that size.
        unsafe { instance.set_part(own, size) }.map(drop)
    }

    fn nrt_get_total_vnc_count(count: Out<u32>) {
        count.set(CORES)
    }

    fn nrt_get_total_nc_count(count: Out<u32>) {
        count.set(CORES)
    }

    fn nrt_get_visible_vnc_count(count: Out<u32>) {
        count.set(visible()?)
    }

    fn nrt_get_visible_nc_count(count: Out<u32>) {
        count.set(visible()?)
    }

    fn nec_get_version_info(version: Out<CollectivesVersion>) {
        version.set(CollectivesVersion { numbers: VERSION, git_hash: [0; 16], compatibility: 0 })
    }

    fn nec_get_virtual_core_size(size: Out<u32>) {
        size.set(settings::logical_core_size()?.unwrap_or(LOGICAL_CORE_SIZE))
    }

    /// Also lists as many of the devices' ids as the array has room for.
    fn nec_get_device_count(ids: *mut c_int, room: u32) -> c_int {
        for id in 0..if ids.is_null() { 0 } else { room.min(DEVICES) } {
            // SAFETY: the caller's array has that much room.
            unsafe { ids.add(id as usize).write(id as c_int) };
        }
        Ok(DEVICES as c_int)
    }
}
