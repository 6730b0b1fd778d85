//! The file operations that differ between operating systems.
//!
//! No other module of a portable crate may use an interface of one system. Each implementation has
//! the same functions, and `mode` is always a Unix permission mask, of which Windows keeps only
//! whether the file is writable.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod non_linux;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use non_linux::*;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// Device names that Windows reserves in every directory, in any letter case.
const DEVICE_NAMES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"];
/// Device names that Windows reserves when a digit follows.
const NUMBERED_DEVICE_NAMES: [&str; 2] = ["COM", "LPT"];

/// Returns whether Windows takes a file called `name` for a device, as it does `CON` and `nul.txt`.
pub fn is_windows_device_name(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end();
    let is_stem_of = |devices: &[&str], stem: &str| {
        devices
            .iter()
            .any(|device| device.eq_ignore_ascii_case(stem))
    };
    match stem.strip_suffix(|last: char| last.is_ascii_digit() || "¹²³".contains(last)) {
        Some(prefix) => is_stem_of(&NUMBERED_DEVICE_NAMES, prefix),
        None => is_stem_of(&DEVICE_NAMES, stem),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn device_names_are_recognised_in_any_case_and_with_any_extension() {
        for name in [
            "CON", "con", "Nul.txt", "aux .a.b", "COM1", "lpt9.x", "COM²", "conin$",
        ] {
            assert!(is_windows_device_name(name), "{name}");
        }
        for name in [
            "CON1", "CONTROL", "COM", "COM10", "a.con", "R1", "", "%43ON",
        ] {
            assert!(!is_windows_device_name(name), "{name}");
        }
    }

    #[test]
    fn a_file_has_one_version_until_it_is_written() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("session").join("log");
        assert_eq!(FileVersion::read(&path), None);

        fs::create_dir(directory.path().join("session")).unwrap();
        fs::write(&path, "a").unwrap();
        let first_version = FileVersion::read(&path).unwrap();
        let reader = VersionReader::open(directory.path());
        assert_eq!(reader.read("session".as_ref(), "log"), Some(first_version));

        fs::write(&path, "ab").unwrap();
        assert_ne!(FileVersion::read(&path), Some(first_version));
    }
}
