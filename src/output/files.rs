//! Writes a command's output files. Each is validated first, and then replaced atomically.

use super::validation::{ensure_no_record_file_name, validate_output_path};
use anyhow::{Context, Result, ensure};
use operant_formats::durable::{Durability, write_atomically_with};
use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;

/// The permissions of an output file, before the umask is applied.
const FILE_MODE: u32 = 0o666;

/// Writes `bytes` to the output file `path`, as [`save_with`] does.
pub(crate) fn save_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    save_with(path, |file| {
        file.write_all(bytes)
            .with_context(|| format!("cannot write {}", path.display()))
    })
}

/// Writes `svg` to `path`; fails unless `path` ends in `.svg`, so that a typo cannot overwrite data.
pub(crate) fn save_figure(path: &Path, svg: &str) -> Result<()> {
    let extension = path.extension().unwrap_or_default();
    ensure!(
        extension.eq_ignore_ascii_case("svg"),
        "{}: a plot is saved as SVG, so its name must end in .svg",
        path.display()
    );
    save_bytes(path, svg.as_bytes())
}

/// Replaces the output file `path` with what `write` produces, creating its directory if necessary.
///
/// Fails without writing anything if [`validate_output_path`] refuses `path`.
pub(crate) fn save_with<T>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    validate_output_path(path)?;
    // If `path` is a symbolic link, its target is replaced and the link is kept.
    let target = match path.canonicalize() {
        Ok(target) => target,
        Err(_) => path.to_owned(),
    };
    if let Some(directory) = target.parent() {
        create_output_directory(directory)?;
    }
    write_atomically_with(&target, FILE_MODE, Durability::Synced, |file| {
        let mut writer = BufWriter::new(file.as_file());
        let result = write(&mut writer)?;
        writer
            .flush()
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(result)
    })
}

/// Creates the directory `path` and its parents; fails if one would take the name of a record file.
pub(crate) fn create_output_directory(path: &Path) -> Result<()> {
    ensure_no_record_file_name(path, path)?;
    fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))
}
