//! Compiles and queues the parameter changes that an operator requests during a session.
//!
//! Compiling takes locks that low-priority threads hold, so it must not run on a chamber's thread.
//! That thread takes a [`ConfigSnapshot`], and another thread returns a
//! [`CompiledParameterChange`].

use crate::log::{ProgramSource, SessionLayout};
use anyhow::{Context, Result, ensure};
use operant_protocol::engine::SessionConfig;
use operant_protocol::{Program, Setting, SettingSource, compile_protocol};
use std::sync::Arc;

/// What a session will run once every change that it has accepted has taken effect.
#[derive(Default, Clone)]
pub struct ConfigSnapshot {
    source: Arc<ProgramSource>,
    config: Arc<SessionConfig>,
}

/// A parameter change that has been validated and compiled.
pub struct CompiledParameterChange {
    pub(crate) name: String,
    /// The value, formatted as the log stores it.
    pub(crate) value: String,
    /// The only configuration to which the change may be applied.
    base_config: Arc<SessionConfig>,
    resulting_snapshot: ConfigSnapshot,
}

impl ConfigSnapshot {
    /// Compiles a change of the parameter `name` to `value`.
    ///
    /// Fails if the protocol rejects the value, or if it changes a sound or what is measured.
    pub fn compile_change(self, name: String, value: &str) -> Result<CompiledParameterChange> {
        let changed = self.compile_with_setting(&name, value)?;
        let old_program = &self.config.program;
        let new_program = &changed.config.program;
        ensure!(
            old_program.wiring.sound_configs == new_program.wiring.sound_configs,
            "`{name}` changes a sound, so it needs a new session"
        );
        ensure!(
            build_layout_without_programmed_rates(old_program)
                == build_layout_without_programmed_rates(new_program)
                && old_program.roles == new_program.roles,
            "`{name}` changes what is measured, so it needs a new session"
        );
        let param = new_program
            .params
            .get(&name)
            .with_context(|| format!("there is no parameter `{name}`"))?;
        Ok(CompiledParameterChange {
            // It is compiled again from the logged text, which is all that a replay will have.
            resulting_snapshot: self.compile_with_setting(&name, &param.value)?,
            base_config: self.config,
            value: param.value.clone(),
            name,
        })
    }

    fn compile_with_setting(&self, name: &str, value: &str) -> Result<Self> {
        let mut source = ProgramSource::clone(&self.source);
        source
            .settings
            .push(Setting::new(name, value, SettingSource::Operator));
        let program = compile_protocol(
            &source.protocol,
            &self.config.program.wiring,
            &source.settings,
        )?;
        let config = SessionConfig {
            program,
            ..SessionConfig::clone(&self.config)
        };
        Ok(Self {
            source: Arc::new(source),
            config: Arc::new(config),
        })
    }
}

/// Returns the layout of `program` without its programmed rates, which a change may alter.
fn build_layout_without_programmed_rates(program: &Program) -> SessionLayout {
    let mut layout = SessionLayout::from_program(program);
    if let Some(choice) = &mut layout.choice {
        choice.programmed_rates_per_hour = None;
    }
    layout
}

struct ChangeRequest {
    parameter_name: String,
    /// The resulting configuration. It is `None` once applied, or if it did not compile.
    config: Option<Arc<SessionConfig>>,
}

/// A session's change requests, in order. Each takes effect at the mark that carries its index.
#[derive(Default)]
pub(crate) struct ParameterChanges {
    latest_accepted_snapshot: ConfigSnapshot,
    /// The result of the request that is about to be added, if it has already been compiled.
    precompiled: Option<ConfigSnapshot>,
    requests: Vec<ChangeRequest>,
    applied_count: usize,
}

impl ParameterChanges {
    pub(super) fn new(source: ProgramSource, config: Arc<SessionConfig>) -> Self {
        Self {
            latest_accepted_snapshot: ConfigSnapshot {
                source: Arc::new(source),
                config,
            },
            ..Self::default()
        }
    }

    pub(super) fn snapshot_config(&self) -> ConfigSnapshot {
        self.latest_accepted_snapshot.clone()
    }

    pub(crate) fn request_count(&self) -> usize {
        self.requests.len()
    }

    /// Returns the index of the oldest request that has not taken effect, if any.
    pub(super) fn next_pending_index(&self) -> Option<usize> {
        if self.applied_count >= self.requests.len() {
            return None;
        }
        Some(self.applied_count)
    }

    /// Returns the parameter of the request at `index`, or an empty string if there is none.
    pub(super) fn parameter_name(&self, index: usize) -> &str {
        match self.requests.get(index) {
            Some(request) => &request.parameter_name,
            None => "",
        }
    }

    /// Stores the result of `change`, so that the next [`Self::add_request`] need not compile.
    ///
    /// Fails if another change has been accepted since the snapshot for `change` was taken.
    pub(crate) fn stage_compiled_change(&mut self, change: &CompiledParameterChange) -> Result<()> {
        self.precompiled = None;
        ensure!(
            Arc::ptr_eq(&change.base_config, &self.latest_accepted_snapshot.config),
            "the session has just changed; look at it, and try again"
        );
        self.precompiled = Some(change.resulting_snapshot.clone());
        Ok(())
    }

    /// Appends a request to set `name` to `value`, and compiles it unless a result was staged.
    pub(super) fn add_request(&mut self, name: &str, value: &str) {
        let result = match self.precompiled.take() {
            Some(snapshot) => Ok(snapshot),
            None => self
                .latest_accepted_snapshot
                .compile_with_setting(name, value),
        };
        let mut request = ChangeRequest {
            parameter_name: name.into(),
            config: None,
        };
        if let Ok(snapshot) = result {
            request.config = Some(snapshot.config.clone());
            self.latest_accepted_snapshot = snapshot;
        }
        self.requests.push(request);
    }

    /// Marks the requests up to `index` as applied, and takes the configuration of that request.
    pub(super) fn mark_applied_and_take_config(
        &mut self,
        index: usize,
    ) -> Option<Arc<SessionConfig>> {
        self.applied_count = index + 1;
        self.requests.get_mut(index)?.config.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_accepted_once_and_applied_once() {
        let mut changes = ParameterChanges::default();
        let change = CompiledParameterChange {
            name: "ratio".into(),
            value: "5".into(),
            base_config: changes.snapshot_config().config,
            resulting_snapshot: ConfigSnapshot::default(),
        };
        changes.stage_compiled_change(&change).unwrap();
        changes.add_request("ratio", "5");
        assert!(changes.stage_compiled_change(&change).is_err());

        assert_eq!(changes.next_pending_index(), Some(0));
        assert_eq!(changes.parameter_name(0), "ratio");
        assert!(Arc::ptr_eq(
            &changes.mark_applied_and_take_config(0).unwrap(),
            &change.resulting_snapshot.config
        ));
        assert!(changes.mark_applied_and_take_config(0).is_none());
        assert_eq!(changes.next_pending_index(), None);
    }
}
