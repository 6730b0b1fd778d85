//! Rebuilds the library when a protocol or wiring is added, which Cargo does not detect by itself.

fn main() {
    println!("cargo::rerun-if-changed=../../protocols");
    println!("cargo::rerun-if-changed=../../hardware/wirings");
}
