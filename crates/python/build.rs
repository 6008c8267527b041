//! With the feature `libnrt`, shows maturin where that library will be, so that the wheel can carry it.

use std::env;
use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(unix)]
    if env::var_os("CARGO_FEATURE_LIBNRT").is_some() && env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Cargo may not have built the library yet, so this is a link, which maturin follows once it has.
        let link = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("libnrt.so.1");
        if !link.is_symlink() {
            std::os::unix::fs::symlink("../../../deps/libnrt.so", link)?;
        }
    }
    Ok(())
}
