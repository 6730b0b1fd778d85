//! Rebuilds the live page when an asset is added, which Cargo does not detect by itself.

fn main() {
    println!("cargo::rerun-if-changed=src/web/assets");
}
