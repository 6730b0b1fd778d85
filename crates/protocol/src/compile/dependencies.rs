//! The graph that records which of a protocol's values are computed from which others.
//!
//! A blind study hides whatever is computed from a hidden parameter. The analysis is syntactic, so
//! its result does not depend on any parameter's value, and cannot itself reveal one.

use crate::protocol_file::{Draw, ProtocolFile, RawExpr, Rule, Schedule, State};
use crate::{Expr, Operand, Value};
use indexmap::{IndexMap, IndexSet};
use operant_formats::document::{get_items, iter_entries};

/// The dependency graph of a protocol's parameters, variables, counters and columns.
#[derive(Clone, Debug, Default)]
pub(super) struct DependencyGraph {
    /// The values that are computed directly from each name.
    dependents: IndexMap<String, IndexSet<String>>,
}

impl DependencyGraph {
    /// Builds the graph from the expressions in `file`.
    pub(super) fn from_file(file: &ProtocolFile) -> Self {
        let mut graph = Self::default();
        for (name, param) in iter_entries(&file.params) {
            graph.add_expression_dependencies(name, &param.default);
        }
        for (name, variable) in iter_entries(&file.variables) {
            graph.add_expression_dependencies(name, &variable.default);
        }
        for (_, draw) in iter_entries(&file.draws) {
            for expression in list_draw_expressions(draw) {
                graph.add_draw_input(draw, expression);
            }
        }
        for (_, state) in iter_entries(&file.states) {
            graph.add_state(state, file);
        }
        for (name, expression) in iter_entries(&file.counters) {
            graph.add_expression_dependencies(name, expression);
        }
        for (name, column) in iter_entries(&file.columns) {
            if let Some(expression) = &column.value {
                graph.add_expression_dependencies(name, expression);
            }
        }
        for (name, schedule) in iter_entries(&file.schedules) {
            graph.add_last_requirement_dependencies(name, schedule);
        }
        graph
    }

    /// Returns `names`, followed by their transitive dependents in breadth-first order.
    pub(super) fn list_with_dependents(&self, names: &[String]) -> Vec<String> {
        let mut reachable_names: IndexSet<&String> = names.iter().collect();
        let mut index = 0;
        while index < reachable_names.len() {
            if let Some(dependents) = self.dependents.get(reachable_names[index]) {
                reachable_names.extend(dependents);
            }
            index += 1;
        }
        reachable_names.into_iter().cloned().collect()
    }

    fn add_state(&mut self, state: &State, file: &ProtocolFile) {
        for (variable, expression) in iter_entries(&state.set) {
            self.add_expression_dependencies(variable, expression);
        }
        for rule in get_items(&state.rules) {
            self.add_rule(rule, file);
        }
    }

    fn add_rule(&mut self, rule: &Rule, file: &ProtocolFile) {
        for (variable, expression) in iter_entries(&rule.set) {
            self.add_expression_dependencies(variable, expression);
        }
        // Whether a rule assigned a variable reveals whether its condition held.
        let Some(condition) = &rule.condition else {
            return;
        };
        for (variable, _) in iter_entries(&rule.set) {
            self.add_expression_dependencies(variable, condition);
        }
        for (name, draw) in iter_entries(&file.draws) {
            if get_items(&rule.draw).iter().any(|drawn| **drawn == **name) {
                self.add_draw_input(draw, condition);
            }
        }
    }

    fn add_draw_input(&mut self, draw: &Draw, expression: &RawExpr) {
        for variable in draw.target_variables.iter() {
            self.add_expression_dependencies(variable, expression);
        }
    }

    /// Makes whatever reads `NAME.last` depend on the requirement of the schedule `name`.
    ///
    /// Call this after every other expression has been added.
    fn add_last_requirement_dependencies(&mut self, name: &str, schedule: &Schedule) {
        let Some(readers) = self.dependents.get(&format!("{name}.last")).cloned() else {
            return;
        };
        for expression in list_requirement_expressions(schedule) {
            for reader in &readers {
                self.add_expression_dependencies(reader, expression);
            }
        }
    }

    /// Records that `target` is computed from each name in `expression`.
    fn add_expression_dependencies(&mut self, target: &str, expression: &RawExpr) {
        // The compiler reports syntax errors, and a protocol that has one cannot run.
        let _parsed = Expr::parse(expression, |name, _offset| {
            let dependents = self.dependents.entry(name.into()).or_default();
            dependents.insert(target.into());
            Operand::Constant(Value::default())
        });
    }
}

fn list_draw_expressions(draw: &Draw) -> Vec<&RawExpr> {
    let mut expressions = Vec::new();
    for rows in draw.iter_item_lists() {
        for row in rows.iter() {
            expressions.extend(row.iter());
        }
    }
    let value_lists = [&draw.probabilities, &draw.uniform, &draw.bounds];
    for values in value_lists.into_iter().flatten() {
        expressions.extend(values.iter());
    }
    let scalars = [&draw.copies, &draw.exponential, &draw.normal, &draw.sd];
    expressions.extend(scalars.into_iter().flatten());
    expressions
}

fn list_requirement_expressions(schedule: &Schedule) -> Vec<&RawExpr> {
    let requirements = [
        &schedule.FR,
        &schedule.VR,
        &schedule.RR,
        &schedule.PR,
        &schedule.FI,
        &schedule.VI,
        &schedule.RI,
        &schedule.FT,
        &schedule.VT,
        &schedule.RT,
        &schedule.DRL,
        &schedule.DRH,
        &schedule.DRO,
    ];
    let mut expressions = Vec::new();
    for values in requirements.into_iter().flatten() {
        expressions.extend(values.iter());
    }
    expressions
}

#[cfg(test)]
mod tests {
    use crate::parse_interface;
    use operant_formats::document::SourceFile;

    const PROTOCOL: &str = r#"
        [params]
        dose = 1
        dose_limit = 5
        volume = "dose * 2"

        [variables]
        initial = "volume"
        total = 0
        gated = 0
        sampled = 0
        gated_sample = 0
        responses = 0

        [draws]
        sample = { into = "sampled", uniform = [0, "dose"] }
        coin = { into = "gated_sample", random = [0, 1] }

        [schedules]
        ratio = { response = "left_lever", FR = "dose * 10" }

        [states.main]
        set.total = "total + initial"
        when = [
            { earned = "ratio", if = "dose > 0", set.gated = 1, draw = "coin" },
            { response = "left_lever", set.responses = "responses + 1" },
        ]

        [counters]
        intake = "total"
        breakpoint = "ratio.last"
        earned = "ratio.earned"

        [columns]
        sample = "sampled"
        headroom = "dose_limit - responses"
    "#;

    fn list_with_dependents(names: &[&str]) -> Vec<String> {
        let names: Vec<String> = names.iter().map(|name| name.to_string()).collect();
        let interface = parse_interface(&SourceFile::new("test.toml", PROTOCOL)).unwrap();
        interface.list_with_dependents(&names)
    }

    #[test]
    fn dependents_are_found_transitively_through_every_kind_of_expression() {
        let mut names = list_with_dependents(&["dose"]);
        names.sort();
        let expected = [
            "breakpoint",
            "dose",
            "gated",
            "gated_sample",
            "initial",
            "intake",
            "sample",
            "sampled",
            "total",
            "volume",
        ];
        assert_eq!(names, expected);
    }

    #[test]
    fn the_given_names_come_first_in_their_order() {
        assert_eq!(
            list_with_dependents(&["undeclared", "dose_limit"]),
            ["undeclared", "dose_limit", "headroom"]
        );
        assert!(list_with_dependents(&[]).is_empty());
    }
}
