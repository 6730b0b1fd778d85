//! The options that configure one session: its protocol's parameters, and its simulated inputs.

use super::parse_setting;
use crate::dialect::DialectArgs;
use anyhow::{Context, Result, ensure};
use operant_board::InputLine;
use operant_protocol::engine::MasterReinforcer;
use operant_protocol::{Setting, Wiring};
use operant_session::log::SessionDirectory;
use operant_sim::{AnimalParameters, InputScript, InputSource, VirtualAnimal};
use std::path::PathBuf;

/// The options that vary a protocol for one session.
#[derive(Debug, clap::Args)]
pub(crate) struct VariationArgs {
    /// Seed the session's random choices [default: a fresh seed]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Change one of the protocol's parameters; repeat for several
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub settings: Vec<Setting>,
    /// What a yoked schedule follows: a chamber as it runs, or a closed session's folder
    #[arg(long, value_name = "CHAMBER|FOLDER")]
    yoke: Option<PathBuf>,
}

impl VariationArgs {
    /// Returns the chamber that `--yoke` names, if it is a bare name and not a session's directory.
    #[cfg(target_os = "linux")]
    pub(crate) fn get_master_chamber(&self) -> Option<String> {
        let path = self.yoke.as_ref()?;
        let name = path.to_str()?;
        if name.contains('/') || path.join(SessionDirectory::HEADER_FILE).exists() {
            return None;
        }
        Some(name.to_owned())
    }

    /// Reads the reinforcers of the session that `--yoke` names, if that option was given.
    pub(crate) fn read_master_reinforcers(&self) -> Result<Option<Vec<MasterReinforcer>>> {
        let Some(path) = &self.yoke else {
            return Ok(None);
        };
        Ok(Some(
            SessionDirectory(path.clone()).read_deliveries_for_yoking()?,
        ))
    }
}

/// The options that say what drives a virtual chamber's inputs: a script or a virtual animal.
#[derive(Debug, clap::Args)]
pub(crate) struct InputSourceArgs {
    /// A table of time_s,name,value edges to play, instead of a virtual animal
    #[arg(long, value_name = "FILE")]
    pub inputs: Option<PathBuf>,
    /// Set the virtual animal's alpha, beta, gamma (each with _0 or _1 for one option), bias, k, vigour, attention or lapse
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting, conflicts_with = "inputs")]
    animal: Vec<Setting>,
    #[command(flatten)]
    dialect: DialectArgs,
}

impl InputSourceArgs {
    /// Returns the groups, treatments and subjects that `--animal` names, as `ldw` in `ldw.gamma=2`.
    pub(crate) fn list_animal_scopes(&self) -> Vec<&str> {
        let mut scopes = Vec::new();
        for setting in &self.animal {
            if let Some((scope, _)) = setting.name.rsplit_once('.') {
                scopes.push(scope);
            }
        }
        scopes
    }

    /// Returns `parameters` with each `--animal` setting that has no scope or one of `scopes`.
    ///
    /// Fails if any value is not a number, or if the animal refuses a setting that applies to it.
    pub(crate) fn apply_animal_settings(
        &self,
        mut parameters: AnimalParameters,
        scopes: &[&str],
    ) -> Result<AnimalParameters> {
        for Setting { name, value, .. } in &self.animal {
            let number = value
                .parse()
                .with_context(|| format!("--animal {name}: `{value}` is not a number"))?;
            match name.rsplit_once('.') {
                None => parameters.set_parameter(name, number)?,
                Some((scope, parameter_name)) if scopes.contains(&scope) => {
                    parameters.set_parameter(parameter_name, number)?;
                }
                Some(_) => {}
            }
        }
        Ok(parameters)
    }

    /// Returns the script that `--inputs` names, or else a virtual animal seeded with `seed`.
    ///
    /// `option_1_line` is the input that the animal's `_1` parameters apply to.
    pub(crate) fn create_input_source(
        &self,
        wiring: &Wiring,
        option_1_line: Option<InputLine>,
        seed: u64,
    ) -> Result<Box<dyn InputSource>> {
        if let Some(path) = &self.inputs {
            let script = InputScript::from_csv_file(path, &self.dialect.to_dialect(), wiring)?;
            return Ok(Box::new(script));
        }
        let mut parameters = self.apply_animal_settings(AnimalParameters::default(), &[])?;
        parameters.option_1_line = option_1_line;
        ensure!(
            self.list_animal_scopes().is_empty(),
            "only a study's animals can be set by group or subject"
        );
        Ok(Box::new(VirtualAnimal::new(wiring, parameters, seed)))
    }
}
