//! Describes a program in English, with its parameters filled in, and as a state diagram.
//!
//! The sentences are in the past tense, so that they can be pasted into a Methods section.

mod diagram;
mod draws;
mod english;
mod expr_text;
mod overview;
mod phrase;
mod phraser;
mod schedules;
mod states;
mod syntax;

pub use diagram::{DiagramError, render_dot_diagram, render_svg_diagram, render_text_diagram};

use super::Program;
use itertools::Itertools;
use phraser::Phraser;

/// Returns the paragraphs that describe `program`: an overview, one for each schedule and each
/// state, and one for its draws if it has any.
pub fn describe_program(program: &Program) -> Vec<String> {
    let phraser = Phraser::for_sentences(program);
    let mut paragraphs = vec![overview::describe_overview(phraser)];
    for schedule in &program.schedules {
        paragraphs.push(schedules::describe_schedule(phraser, schedule));
    }
    for state in &program.states {
        paragraphs.push(states::describe_state(phraser, state));
    }
    if !program.draws.is_empty() {
        paragraphs.push(
            program
                .draws
                .iter()
                .map(|draw| draws::describe_draw(phraser, draw))
                .join(" "),
        );
    }
    paragraphs
}
