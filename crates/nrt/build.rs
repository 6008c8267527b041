//! Gives the library the soname and the symbol versions that programs linked against AWS's ask for.

use std::env;
use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=versions.map");
    println!("cargo::rustc-check-cfg=cfg(versioned)");
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libnrt.so.1");
    // Only here does Rust link with lld, which takes a version script besides Rust's own.
    if variable("TARGET") == "x86_64-unknown-linux-gnu" {
        println!("cargo::rustc-cfg=versioned");
        println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={}/versions.map", variable("CARGO_MANIFEST_DIR"));
    }
    // The dynamic loader looks for the soname. It is no harm if the link exists already.
    #[cfg(unix)]
    if let Some(products) = Path::new(&variable("OUT_DIR")).ancestors().nth(3) {
        let _ = std::os::unix::fs::symlink("libnrt.so", products.join("libnrt.so.1"));
    }
}
