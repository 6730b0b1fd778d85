//! Compiles every session that a study can run, so that an error is found before the study begins.

use super::{Assignment, Member, Phase, Study};
use crate::RACK_FILE_NAME;
use anyhow::{Result, bail, ensure};
use operant_formats::document::{SourceFile, format_suggestion};
use operant_protocol::engine::SessionConfig;
use operant_protocol::{Setting, SettingSource};
use operant_session::log::ProgramSource;
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// A session to be compiled.
struct SessionCase<'a> {
    phase: &'a Phase,
    settings: Vec<Setting>,
    /// The devices that the criteria which judge the session refer to.
    criterion_devices: Vec<&'a str>,
    /// The wiring that the phase's protocol names.
    protocol_wiring: Arc<SourceFile>,
    /// The name and wiring of the subject's chamber, if the caller gave that wiring.
    chamber: Option<(&'a String, &'a SourceFile)>,
}

/// The inputs that determine whether a session compiles.
#[derive(PartialEq, Eq, Hash)]
struct CaseKey<'a> {
    protocol_name: &'a str,
    wiring_name: String,
    criterion_devices: Vec<&'a str>,
    /// The name and value of each setting, sorted.
    values: Vec<(String, String)>,
}

impl Study {
    /// Compiles each distinct session of each phase, and fails with the first error.
    ///
    /// A subject uses its chamber's entry in `wirings`, or else the protocol's own wiring. `weight`
    /// is in grams, and defaults to the highest target weight, at which a dose takes longest. Also
    /// fails if the study is blind and a phase's delay depends on the group.
    pub fn check_all_sessions_compile(
        &self,
        wirings: &HashMap<String, SourceFile>,
        weight: Option<f64>,
    ) -> Result<()> {
        if self.blind
            && let Some(phase) = self.find_group_dependent_delay()
        {
            bail!(
                "phase {} of {}: `delay_days` depends on the group, so the day of the session would reveal the group; give every group the same delay, or remove `blind`",
                phase.name,
                self.name
            );
        }
        let weight = weight.or_else(|| self.find_highest_target_grams());
        let cases = self.list_session_cases(wirings, weight)?;
        let first_error = cases.par_iter().find_map_first(|case| {
            let cause = case.check_program().err()?;
            Some(cause.context(case.format_context(&self.name, weight)))
        });
        match first_error {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Returns the distinct sessions of the study, in phase order.
    fn list_session_cases<'a>(
        &'a self,
        wirings: &'a HashMap<String, SourceFile>,
        weight: Option<f64>,
    ) -> Result<Vec<SessionCase<'a>>> {
        let assignments = self.list_possible_assignments();
        let mut keys = HashSet::new();
        let mut cases = Vec::new();
        for (phase_index, phase) in self.phases.iter().enumerate() {
            for variant in phase.list_variants() {
                let criterion_devices = self.list_criterion_devices(variant, phase_index);
                let protocol_wiring = Arc::new(variant.create_program_source(Vec::new())?.wiring);
                for (member, assignment) in &assignments {
                    let runs_variant =
                        phase.select_member_variant(member).is_follower == variant.is_follower;
                    if !runs_variant || !phase.includes_group(assignment.group.as_ref()) {
                        continue;
                    }
                    let chamber = match &member.chamber {
                        Some(name) => wirings.get_key_value(name),
                        None => None,
                    };
                    for mut settings in self.list_possible_settings(member, assignment, variant) {
                        settings.extend(weight.map(Setting::from_weight_grams));
                        let case = SessionCase {
                            phase: variant,
                            settings,
                            criterion_devices: criterion_devices.clone(),
                            protocol_wiring: Arc::clone(&protocol_wiring),
                            chamber,
                        };
                        if keys.insert(case.create_key()) {
                            cases.push(case);
                        }
                    }
                }
            }
        }
        Ok(cases)
    }

    /// Returns the settings of the first session and a whole cycle of `phase`, for each treatment.
    fn list_possible_settings(
        &self,
        member: &Member,
        assignment: &Assignment,
        phase: &Phase,
    ) -> Vec<Vec<Setting>> {
        let mut possibilities = Vec::new();
        for session_index in 0..=phase.parameter_cycle_length() {
            for treatment in phase.list_treatment_options() {
                let settings =
                    self.compute_settings(member, assignment, phase, session_index, treatment);
                possibilities.push(settings);
            }
        }
        possibilities
    }

    /// Returns the devices in the criteria that judge `variant`, of the phase at `phase_index`.
    fn list_criterion_devices<'a>(
        &'a self,
        variant: &'a Phase,
        phase_index: usize,
    ) -> Vec<&'a str> {
        let mut devices = Vec::new();
        for criteria in [&variant.until, &variant.back_if].into_iter().flatten() {
            devices.extend(criteria.list_devices());
        }
        if !variant.is_follower
            && let Some(next_phase) = self.phases.get(phase_index + 1)
            && let Some(criteria) = &next_phase.skip_if
        {
            devices.extend(criteria.list_devices());
        }
        devices
    }
}

impl<'a> SessionCase<'a> {
    fn get_wiring(&self) -> &SourceFile {
        match self.chamber {
            Some((_, wiring)) => wiring,
            None => &self.protocol_wiring,
        }
    }

    fn create_key(&self) -> CaseKey<'a> {
        let mut values = Vec::new();
        for setting in &self.settings {
            values.push((setting.name.clone(), setting.value.clone()));
        }
        values.sort();
        CaseKey {
            protocol_name: &self.phase.protocol.source.name,
            wiring_name: self.get_wiring().name.clone(),
            criterion_devices: self.criterion_devices.clone(),
            values,
        }
    }

    /// Compiles the session, and checks that the program suits the phase.
    fn check_program(&self) -> Result<()> {
        let protocol = &self.phase.protocol;
        let protocol_name = &protocol.source.name;
        let program_source = ProgramSource::new(
            protocol.source.clone(),
            self.get_wiring().clone(),
            self.settings.clone(),
        );
        let (_, program) = program_source.compile_with_default_weight()?;
        ensure!(
            program.is_yoked() || !self.phase.is_follower,
            "{protocol_name} has no schedule with `yoked`, so it would not follow a master"
        );

        let mut known_names = Vec::new();
        for device in program.wiring.devices.iter() {
            known_names.push(device.name.as_str());
        }
        known_names.extend(program.roles.keys().map(String::as_str));
        known_names.extend(protocol.interface.setting_names.iter().map(String::as_str));
        for &device in &self.criterion_devices {
            if !known_names.contains(&device) {
                let suggestion = format_suggestion(device, known_names);
                bail!("a criterion names `{device}`, which {protocol_name} lacks{suggestion}");
            }
        }

        let plan = Arc::new(SessionConfig {
            program,
            ..SessionConfig::default()
        });
        plan.ensure_no_immediate_end()
    }

    /// Returns the text that identifies this session in an error message.
    fn format_context(&self, study_name: &str, weight: Option<f64>) -> String {
        let mut clauses = vec![format!("phase {} of {study_name}", self.phase.name)];
        for setting in &self.settings {
            if let SettingSource::Treatment(treatment) = &setting.source {
                clauses.push(format!("treatment {treatment}"));
                break;
            }
        }
        if let Some(grams) = weight {
            clauses.push(format!("for an animal of {grams:.0} g"));
        }
        if let Some((chamber, wiring)) = self.chamber {
            clauses.push(format!(
                "in chamber {chamber}, which {RACK_FILE_NAME} wires as {}",
                wiring.name
            ));
            if wiring.text != self.protocol_wiring.text {
                let wiring_name = &self.protocol_wiring.name;
                clauses.push(format!("though the protocol names {wiring_name}"));
            }
        }
        clauses.join(", ")
    }
}
