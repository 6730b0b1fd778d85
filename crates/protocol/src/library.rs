//! Finds protocols, studies and wirings by name or path, and holds the built-in ones.
//!
//! A user's file takes precedence over a built-in one of the same name.

use anyhow::{Result, bail};
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use operant_formats::document::SourceFile;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf, is_separator};

/// The built-in protocols and studies.
pub static BUILTIN_PROTOCOLS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../protocols");
/// The built-in wiring files.
pub static BUILTIN_WIRINGS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../hardware/wirings");

/// The name of the wiring of a protocol that names none.
pub const DEFAULT_WIRING: &str = "two_lever";

const TOML_SUFFIX: &str = ".toml";
const PROTOCOL_DIRECTORY: &str = "protocols";
const WIRING_DIRECTORY: &str = "wirings";
/// The number of directories that are searched for a name: the referring file's, and two above it.
const SEARCHED_ANCESTOR_COUNT: usize = 3;

/// Returns the built-in protocol `name`; fails with a list of the names if there is none.
pub fn load_builtin_protocol(name: &str) -> Result<SourceFile> {
    load_builtin_file(&BUILTIN_PROTOCOLS, "protocol", name)
}

/// Returns the built-in protocol whose `name` key is `title`.
pub fn find_builtin_protocol_by_title(title: &str) -> Option<SourceFile> {
    let title_line = format!("\nname = \"{title}\"\n");
    for file in BUILTIN_PROTOCOLS.files() {
        if let Some(text) = file.contents_utf8()
            && text.contains(&title_line)
        {
            return Some(SourceFile::new(file.path().display().to_string(), text));
        }
    }
    None
}

/// Returns the protocol that a command's argument `path` names, and the file that it was read from.
///
/// A bare name is looked up in `protocols/`, then among the built-in protocols, which have no file.
pub fn load_protocol_argument(path: &Path) -> Result<(SourceFile, Option<PathBuf>)> {
    match get_bare_name(path) {
        // The name resolves as it would in a rack file in the working directory.
        Some(name) => resolve_protocol(name, Some(Path::new("rack.toml"))),
        None => Ok((SourceFile::read(path)?, Some(path.into()))),
    }
}

/// Reads the study at `path`, or returns the built-in one if `path` is a bare name.
pub fn load_study_file_or_builtin(path: &Path) -> Result<SourceFile> {
    if let Some(name) = get_bare_name(path)
        && let Some(studies) = BUILTIN_PROTOCOLS.get_dir("studies")
    {
        return load_builtin_file(studies, "study", name);
    }
    SourceFile::read(path)
}

/// Returns whether `path` names a readable study: a file with `phases` or `subjects`.
pub fn is_study(path: &Path) -> bool {
    let Ok(source) = load_study_file_or_builtin(path) else {
        return false;
    };
    source.has_section("phases") || source.has_section("subjects")
}

/// Returns the protocol that `referring_file` calls `name`, and its path unless it is built in.
///
/// Fails if there is no such protocol, or its file cannot be read.
pub fn resolve_protocol(
    name: &str,
    referring_file: Option<&Path>,
) -> Result<(SourceFile, Option<PathBuf>)> {
    match find_user_file(PROTOCOL_DIRECTORY, name, referring_file)? {
        Some(path) => Ok((SourceFile::read(&path)?, Some(path))),
        None => Ok((load_builtin_protocol(name)?, None)),
    }
}

/// Returns the built-in protocols and those in `protocols/` beside `referring_file`, sorted by name.
///
/// Each name is resolved as [`resolve_protocol`] does. Fails if a protocol cannot be read.
pub fn load_available_protocols(referring_file: &Path) -> Result<Vec<SourceFile>> {
    let mut paths: Vec<PathBuf> = BUILTIN_PROTOCOLS
        .files()
        .map(|file| file.path().into())
        .collect();
    if let Ok(entries) = std::fs::read_dir(referring_file.with_file_name(PROTOCOL_DIRECTORY)) {
        paths.extend(entries.filter_map(Result::ok).map(|entry| entry.path()));
    }
    let names: BTreeSet<&str> = paths
        .iter()
        .filter_map(|path| get_toml_stem(path))
        .collect();
    let mut protocols = Vec::new();
    for name in names {
        if !name.starts_with('.') {
            let (source, _) = resolve_protocol(name, Some(referring_file))?;
            protocols.push(source);
        }
    }
    Ok(protocols)
}

/// Returns the wiring that `referring_file` calls `name`, which may be a built-in one.
///
/// Fails if there is no such wiring, or its file cannot be read.
pub fn resolve_wiring(name: &str, referring_file: Option<&Path>) -> Result<SourceFile> {
    match find_user_file(WIRING_DIRECTORY, name, referring_file)? {
        Some(path) => SourceFile::read(&path),
        None => load_builtin_file(&BUILTIN_WIRINGS, "wiring", name),
    }
}

/// Returns the file `name` in the built-in `directory`. `noun` describes the file in the error.
fn load_builtin_file(directory: &Dir, noun: &str, name: &str) -> Result<SourceFile> {
    let file_name = format!("{name}{TOML_SUFFIX}");
    if let Some(file) = directory.get_file(directory.path().join(&file_name))
        && let Some(text) = file.contents_utf8()
    {
        return Ok(SourceFile::new(file_name, text));
    }
    let known_names = directory
        .files()
        .filter_map(|file| get_toml_stem(file.path()))
        .sorted()
        .join(", ");
    bail!("there is no {noun} `{name}`; the built-in ones are {known_names}")
}

/// Returns the path of the user's file that `referring_file` calls `name`, if there is one.
///
/// A name that ends in `.toml` is a path relative to the directory of `referring_file`. Any other is
/// the nearest `SUBDIRECTORY/NAME.toml` in that directory or the two above it.
fn find_user_file(
    subdirectory: &str,
    name: &str,
    referring_file: Option<&Path>,
) -> Result<Option<PathBuf>> {
    let absolute_path = referring_file.map(std::path::absolute).transpose()?;
    let base_directory = absolute_path.as_deref().and_then(Path::parent);
    if name.ends_with(TOML_SUFFIX) {
        return Ok(Some(base_directory.unwrap_or(Path::new("")).join(name)));
    }
    let Some(base_directory) = base_directory else {
        return Ok(None);
    };
    for directory in base_directory.ancestors().take(SEARCHED_ANCESTOR_COUNT) {
        let path = directory.join(format!("{subdirectory}/{name}{TOML_SUFFIX}"));
        if path.exists() {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// Returns `path` as a name, unless it has a separator or a dot, or is an existing file.
fn get_bare_name(path: &Path) -> Option<&str> {
    let name = path.to_str()?;
    if name.contains(is_separator) || name.contains('.') || path.is_file() {
        return None;
    }
    Some(name)
}

/// Returns the file name of `path` without `.toml`, or `None` if it does not end with that.
fn get_toml_stem(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_suffix(TOML_SUFFIX)
}

#[cfg(test)]
mod tests {
    use super::{Path, find_user_file, get_bare_name, resolve_wiring};

    #[test]
    fn a_bare_name_has_no_separator_or_dot() {
        assert_eq!(get_bare_name(Path::new("fixed_ratio")), Some("fixed_ratio"));
        assert_eq!(get_bare_name(Path::new("lab/fixed_ratio")), None);
        assert_eq!(get_bare_name(Path::new("fixed_ratio.toml")), None);
    }

    #[test]
    fn a_toml_name_is_relative_to_the_referring_file() {
        let path = find_user_file("wirings", "box.toml", Some(Path::new("lab/rack.toml"))).unwrap();
        assert_eq!(path, Some(std::path::absolute("lab/box.toml").unwrap()));
    }

    #[test]
    fn the_error_for_an_unknown_wiring_lists_the_builtin_ones() {
        let message = resolve_wiring("absent", None).err().unwrap().to_string();
        assert!(message.starts_with("there is no wiring `absent`; the built-in ones are "));
        assert!(message.contains("two_lever"), "{message}");
    }
}
