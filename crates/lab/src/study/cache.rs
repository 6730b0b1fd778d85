//! Keeps validated studies, so that a file is parsed again only after an edit.
//!
//! A cached study is used only while the text of every file that it was made from is unchanged.

use super::{PhaseProtocol, Study};
use anyhow::Result;
use operant_formats::cache::Cache;
use operant_formats::document::SourceFile;
use operant_protocol::{ProtocolInterfaceCache, library};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The files that a study names, as they were when it was read.
#[derive(Default)]
pub(super) struct StudyDependencies {
    /// The protocols, by the name that the study file gives.
    pub protocols: HashMap<String, Arc<PhaseProtocol>>,
    /// The subject sheet; `None` if there is none, or it could not be read as text.
    pub sheet: Option<SourceFile>,
}

struct CachedStudy {
    source: SourceFile,
    dependencies: StudyDependencies,
    study: Study,
}

/// The latest valid study that was read from each path.
#[derive(Default)]
pub(crate) struct StudyCache {
    studies: Cache<PathBuf, Arc<CachedStudy>>,
}

impl StudyCache {
    /// Returns the study in the file at `path`, as [`Study::read`] does.
    pub(crate) fn read_study(
        &self,
        path: &Path,
        interface_cache: &ProtocolInterfaceCache,
    ) -> Result<Study> {
        let source = library::load_study_file_or_builtin(path)?;
        let key = path.to_owned();
        if let Some(cached) = self.studies.get(&key)
            && cached.source == source
            && cached.are_dependencies_unchanged(path)
        {
            return Ok(cached.study.clone());
        }
        let (study, dependencies) = Study::parse(&source, path, interface_cache)?;
        let cached = CachedStudy {
            source,
            dependencies,
            study: study.clone(),
        };
        self.studies.insert(key, Arc::new(cached));
        Ok(study)
    }
}

impl CachedStudy {
    fn are_dependencies_unchanged(&self, study_path: &Path) -> bool {
        if let Some(sheet_path) = &self.study.sheet_path {
            let Ok(sheet) = SourceFile::read(sheet_path) else {
                return false;
            };
            if self.dependencies.sheet != Some(sheet) {
                return false;
            }
        }
        for (name, cached) in &self.dependencies.protocols {
            let Ok((source, path)) = library::resolve_protocol(name, Some(study_path)) else {
                return false;
            };
            let wiring =
                library::resolve_wiring(&cached.interface.wiring_name, path.as_deref()).ok();
            if source != cached.source || path != cached.path || wiring != cached.wiring {
                return false;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn an_edit_to_the_study_its_sheet_or_its_protocol_is_seen() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("study.toml");
        let sheet_path = directory.path().join("rats.csv");
        let text = "name = 'A'\nsubjects = 'rats.csv'\n[phases.one]\nprotocol = 'risky_choice'";
        fs::write(&path, text).unwrap();
        fs::write(&sheet_path, "rat\nR1\n").unwrap();
        let cache = StudyCache::default();
        let interfaces = ProtocolInterfaceCache::default();
        let first = cache.read_study(&path, &interfaces).unwrap();
        let second = cache.read_study(&path, &interfaces).unwrap();
        let protocol = &first.phases[0].protocol;
        assert!(Arc::ptr_eq(protocol, &second.phases[0].protocol));

        fs::write(&sheet_path, "rat\nR2\n").unwrap();
        let study = cache.read_study(&path, &interfaces).unwrap();
        assert_eq!(study.members[0].subject.to_string(), "R2");

        fs::write(&path, text.replace("'A'", "'B'")).unwrap();
        assert_eq!(cache.read_study(&path, &interfaces).unwrap().name, "B");

        // A lab's own file takes the place of the built-in protocol.
        let edited_text = format!("{}# edited\n", protocol.source.text);
        let protocols_directory = directory.path().join("protocols");
        fs::create_dir(&protocols_directory).unwrap();
        fs::write(protocols_directory.join("risky_choice.toml"), &edited_text).unwrap();
        let study = cache.read_study(&path, &interfaces).unwrap();
        assert_eq!(study.phases[0].protocol.source.text, edited_text);
    }
}
