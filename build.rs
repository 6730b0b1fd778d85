//! Build settings that Cargo's manifest cannot express.

use std::env;

/// The main thread's stack on Linux and macOS. The default on Windows is 1 MiB.
const STACK_BYTES: u32 = 8 << 20;

fn main() {
    // Cargo does not detect a new file in an embedded directory.
    println!("cargo::rerun-if-changed=schemas");

    if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        if env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|abi| abi == "msvc") {
            println!("cargo::rustc-link-arg-bins=/STACK:{STACK_BYTES}");
        } else {
            println!("cargo::rustc-link-arg-bins=-Wl,--stack,{STACK_BYTES}");
        }
    }
}
