//! Renders a program's state diagram as text, as Graphviz's DOT language, or as SVG.

use super::phraser::{ItemWithCondition, Phraser};
use super::schedules::abbreviate_schedule;
use crate::{Expr, Program, State, StateId, Transition, Trigger};
use indexmap::IndexMap;
use itertools::Itertools;
use layout::backends::svg::SVGWriter;
use layout::gv::{DotParser, GraphBuilder};

/// The name of the node that stands for the end of the session.
const END_NODE: &str = "end";
const START_STATE_COLOUR: &str = "#cfe6f7";
const OTHER_STATE_COLOUR: &str = "#f2f2f2";

/// The DOT parser's reason for rejecting a generated diagram.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DiagramError(String);

/// Returns the state diagram of `program` as text, with one line for each transition's target.
pub fn render_text_diagram(program: &Program) -> String {
    let width = program
        .states
        .iter()
        .map(|state| state.name.len())
        .max()
        .unwrap_or(0);
    let mut text = String::new();
    for state in &program.states {
        let edges = collect_edges(program, state);
        if edges.is_empty() {
            text += &format!("{}\n", state.name);
        }
        for (index, (target, labels)) in edges.iter().enumerate() {
            let source = if index == 0 { state.name.as_str() } else { "" };
            let is_last = index + 1 == edges.len();
            let connector = match index {
                0 if is_last => "──",
                0 => "─┬",
                _ if is_last => " └",
                _ => " ├",
            };
            let line = format!(
                "{source:width$} {connector}─▶ {target:width$}  {}",
                labels.join("; ")
            );
            text += line.trim_end();
            text.push('\n');
        }
    }
    text
}

/// Returns the state diagram of `program` in the DOT language.
///
/// Names and phrases contain nothing that Graphviz would need escaped.
pub fn render_dot_diagram(program: &Program) -> String {
    let mut node_lines = String::new();
    let mut edge_lines = String::new();
    let mut has_end_node = false;
    for (index, state) in program.states.iter().enumerate() {
        let name = &state.name;
        let label = format_state_label(program, state);
        let colour = if program.start_states.contains(&StateId(index)) {
            START_STATE_COLOUR
        } else {
            OTHER_STATE_COLOUR
        };
        node_lines += &format!(
            "  s_{name} [shape=box, style=filled, fillcolor=\"{colour}\", label=\"{label}\"];\n"
        );
        for (target, labels) in collect_edges(program, state) {
            has_end_node |= target == END_NODE;
            edge_lines += &format!(
                "  s_{name} -> s_{target} [label=\"{}\"];\n",
                labels.join("\\n")
            );
        }
    }
    if has_end_node {
        node_lines += &format!("  s_{END_NODE} [label=\"END\"];\n");
    }
    format!("digraph {{\n{node_lines}{edge_lines}}}\n")
}

/// Returns the state diagram of `program` as SVG. Fails if the DOT parser rejects the diagram.
pub fn render_svg_diagram(program: &Program) -> Result<String, DiagramError> {
    let graph = DotParser::new(&render_dot_diagram(program))
        .process()
        .map_err(DiagramError)?;
    let mut builder = GraphBuilder::new();
    builder.visit_graph(&graph);
    let mut writer = SVGWriter::new();
    // The arguments enable debug output, disable optimisation and disable layout.
    builder.get().do_it(false, false, false, &mut writer);
    Ok(writer.finalize())
}

/// Returns the name and the outputs of `state`, separated by DOT's line breaks.
fn format_state_label(program: &Program, state: &State) -> String {
    let phraser = Phraser::for_labels(program);
    let mut lines = vec![state.name.to_uppercase()];
    let held_devices = state
        .held_devices
        .iter()
        .filter_map(|expr| phraser.phrase_held_device(expr));
    lines.extend(held_devices.map(|held| held.item.text).unique());
    for flash in &state.flashes {
        lines.push(format!("flash {}", phraser.describe_device(&flash.device)));
    }
    for delivery in &state.entry_actions.deliveries {
        lines.push(format!(
            "pulse {}",
            phraser.describe_device(&delivery.device)
        ));
    }
    lines.join("\\n")
}

/// Maps the name of each node that `state` leads to, to the labels of the rules that lead there.
fn collect_edges<'p>(program: &'p Program, state: &'p State) -> IndexMap<&'p str, Vec<String>> {
    let mut edges: IndexMap<&str, Vec<String>> = IndexMap::new();
    for ItemWithCondition {
        item: rule,
        condition,
    } in Phraser::for_labels(program).list_enabled_rules(state)
    {
        let target = match rule.transition {
            Transition::Stay => &state.name,
            Transition::State(id) => &program.states[id].name,
            Transition::End => END_NODE,
        };
        let mut label = format_trigger_label(program, &rule.trigger);
        if let Some(condition) = condition {
            label += &format!(" if {condition}");
        }
        if rule.transition == Transition::Stay {
            label += " (stays)";
        }
        edges.entry(target).or_default().push(label.trim().into());
    }
    edges
}

fn format_trigger_label(program: &Program, trigger: &Trigger) -> String {
    match trigger {
        Trigger::RequirementMet(ids) => ids
            .iter()
            .map(|&id| abbreviate_schedule(program, &program.schedules[id]))
            .join(" or "),
        Trigger::Response(devices) => format_device_alternatives_label(program, devices),
        Trigger::Release(devices) => {
            format!(
                "release of {}",
                format_device_alternatives_label(program, devices)
            )
        }
        Trigger::After(delay) => Phraser::for_sentences(program).describe_value(delay),
        Trigger::DeliveryFinished => "delivered".into(),
        Trigger::Immediate => String::new(),
    }
}

fn format_device_alternatives_label(program: &Program, devices: &[Expr]) -> String {
    let phraser = Phraser::for_labels(program);
    devices
        .iter()
        .map(|device| phraser.describe_device(device))
        .join(" or ")
}
