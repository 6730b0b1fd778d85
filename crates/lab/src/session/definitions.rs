//! Finds the measures and figures that a session's protocol has today, which apply to old sessions.

use super::Session;
use crate::list_visible_entries;
use itertools::Itertools;
use operant_formats::cache::Cache;
use operant_formats::document::SourceFile;
use operant_protocol::{
    MeasureAndFigureDefinitions, ProtocolInterface, ProtocolInterfaceCache, library,
};
use operant_session::log::SessionOrigin;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// A lab's directory of protocols, which is read once, when it is first needed.
#[derive(Debug)]
pub(crate) struct DefinitionResolver {
    directory: PathBuf,
    interface_cache: Arc<ProtocolInterfaceCache>,
    files: OnceLock<Vec<ProtocolFile>>,
    built_in: Cache<String, Arc<MeasureAndFigureDefinitions>>,
}

/// One file in a lab's directory of protocols.
#[derive(Debug)]
struct ProtocolFile {
    path: PathBuf,
    /// The protocol's interface; `None` if it cannot be read or is invalid.
    interface: Option<Arc<ProtocolInterface>>,
}

impl DefinitionResolver {
    pub(crate) fn new(directory: PathBuf, interface_cache: Arc<ProtocolInterfaceCache>) -> Self {
        Self {
            directory,
            interface_cache,
            files: OnceLock::new(),
            built_in: Cache::new(),
        }
    }

    /// Returns the definitions of the lab's protocol, or else those that are stored with `session`,
    /// or else those of the built-in protocol that has the same title.
    pub(crate) fn resolve(&self, session: &Session) -> Arc<MeasureAndFigureDefinitions> {
        if let Some(interface) = self.find_interface(session)
            && !is_empty(&interface.definitions)
        {
            return interface.definitions.clone();
        }
        let stored = session.get_naming().definitions.clone();
        if !is_empty(&stored) {
            return stored;
        }
        let title = &session.header.protocol_name;
        self.built_in.get_or_insert_with(title.clone(), || {
            self.read_built_in(title).unwrap_or_default()
        })
    }

    /// Returns the interface of the file that `session` ran. If no file has that name, as after a
    /// rename or for an import, returns the only one that has the session's title.
    fn find_interface(&self, session: &Session) -> Option<&ProtocolInterface> {
        let header = &session.header;
        let files = self.files.get_or_init(|| self.read_files());
        if header.origin != SessionOrigin::Import {
            let stem = Path::new(&header.protocol_file).file_stem();
            if let Some(file) = files.iter().find(|file| file.path.file_stem() == stem) {
                return file.interface.as_deref();
            }
        }
        let interfaces = files.iter().filter_map(|file| file.interface.as_deref());
        interfaces
            .filter(|interface| interface.name == header.protocol_name)
            .exactly_one()
            .ok()
    }

    fn read_files(&self) -> Vec<ProtocolFile> {
        let mut files = Vec::new();
        for path in list_visible_entries(&self.directory).unwrap_or_default() {
            if path.extension() == Some("toml".as_ref()) {
                let interface = self.read_interface(&path);
                files.push(ProtocolFile { path, interface });
            }
        }
        files
    }

    fn read_interface(&self, path: &Path) -> Option<Arc<ProtocolInterface>> {
        let source = SourceFile::read(path).ok()?;
        self.interface_cache.get_or_parse(&source).ok()
    }

    fn read_built_in(&self, title: &str) -> Option<Arc<MeasureAndFigureDefinitions>> {
        let interface = self
            .interface_cache
            .get_or_parse(&library::find_builtin_protocol_by_title(title)?)
            .ok()?;
        Some(interface.definitions.clone())
    }
}

fn is_empty(definitions: &MeasureAndFigureDefinitions) -> bool {
    definitions.measures.is_empty() && definitions.figures.is_empty()
}
