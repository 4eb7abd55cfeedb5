//! The tables of a comparison, which the report shows and the CSV files hold.

use fluomix_engine::methods::compare::{Cohort, Groups, RankTrial};
use fluomix_engine::statistics::{Outcome, Shift};
use fluomix_engine::workflows::compare::Study;
use fluomix_io::output::{Cell, Table, axis_heading};
use fluomix_io::row;

use super::labels::unit;

/// A row a component.
pub fn tests(study: &Study) -> Table {
    let peak = format!("peak_{}", unit(study));
    let mut table = Table::new(["component", &peak, "scores_tested", "paper_p_value", "p_value", "significant"]);
    for test in &study.comparison.tests {
        let scores = test.outcomes.len();
        table.push(row![&test.curves.name, test.peak(), scores, test.paper_p_value, test.p_value, test.significant]);
    }
    table
}

/// A row for each score of each component.
pub fn score_tests(study: &Study) -> Table {
    let mut table = Table::new(["component", "score", "variance_share", "T", "T_midrank", "p_value", "exact"]);
    for test in &study.comparison.tests {
        for (index, (mode, found)) in test.fpca.modes.iter().zip(&test.outcomes).enumerate() {
            let Outcome { statistic, statistic_midrank, p_value, exact, .. } = *found;
            table.push(row![&test.curves.name, index + 1, mode.share, statistic, statistic_midrank, p_value, exact]);
        }
    }
    table
}

/// A row for each component and each group but the reference.
pub fn shifts(study: &Study) -> Table {
    let (names, tests) = (study.comparison.groups.names(), &study.comparison.tests);
    let shift = if tests[0].curves.are_scalars() { "shift".to_owned() } else { format!("peak_shift_{}", unit(study)) };
    let mut table = Table::new(["component", "group", "reference", &shift, "low", "high", "confidence"]);
    for test in tests {
        for (&Shift { estimate, low, high, confidence }, group) in test.shifts.iter().zip(&names[1..]) {
            table.push(row![&test.curves.name, group, &names[0], estimate, low, high, confidence]);
        }
    }
    table
}

/// The tested curves, a row each. The columns are named `COMPONENT at POSITION`, so that it can be compared again.
pub fn curves(study: &Study) -> Table {
    let (groups, tests) = (&study.comparison.groups, &study.comparison.tests);
    let mut table = Table::new(["name", "group"]);
    for test in tests {
        table.header.extend(test.curves.grid.iter().map(|position| format!("{} at {position}", test.curves.name)));
    }
    for (member, name) in study.members.iter().enumerate() {
        let values = tests.iter().flat_map(|test| &test.curves.values[member]).map(|&value| Cell::from(value));
        table.push(row![name, groups.name_of(member)].into_iter().chain(values));
    }
    table
}

/// The coordinate, then each component's mean and principal functions.
pub fn principal_functions(study: &Study) -> Table {
    let tests = &study.comparison.tests;
    let heading = study.axis.as_ref().map_or("position".to_owned(), axis_heading);
    let (mut table, mut columns) = (Table::new([heading]), vec![&tests[0].curves.grid]);
    for test in tests {
        table.header.push(format!("{} mean", test.curves.name));
        columns.push(&test.fpca.mean);
        for (index, mode) in test.fpca.modes.iter().enumerate() {
            table.header.push(format!("{} function {}", test.curves.name, index + 1));
            columns.push(&mode.function);
        }
    }
    (0..columns[0].len()).for_each(|at| table.push(columns.iter().map(|column| column[at].into())));
    table
}

/// A row a member, with each component's scores and peak.
pub fn principal_scores(study: &Study) -> Table {
    let (mut table, mut columns) = (Table::new(["name", "group"]), Vec::new());
    for test in &study.comparison.tests {
        for (index, mode) in test.fpca.modes.iter().enumerate() {
            table.header.push(format!("{} score {}", test.curves.name, index + 1));
            columns.push(&mode.scores);
        }
        if !test.curves.are_scalars() {
            table.header.push(format!("{} peak", test.curves.name));
            columns.push(&test.locations);
        }
    }
    for (member, name) in study.members.iter().enumerate() {
        let values = columns.iter().map(|column| column[member].into());
        table.push(row![name, study.comparison.groups.name_of(member)].into_iter().chain(values));
    }
    table
}

/// A row a donor.
pub fn donors(cohort: &Cohort, groups: &Groups) -> Table {
    let mut table = Table::new(["donor", "group", "relative_error", "CORCONDIA", "least_congruence", "converged"]);
    for (index, donor) in cohort.donors.iter().enumerate() {
        let (name, least) =
            (&cohort.names[index], cohort.matches[index].iter().map(|m| m.congruence).fold(1.0, f64::min));
        table.push(row![name, groups.name_of(index), donor.relative_error, donor.corcondia, least, donor.converged]);
    }
    table
}

/// A row for each component of each donor.
pub fn matching(cohort: &Cohort) -> Table {
    let mut table = Table::new(["donor", "component", "weight", "congruence", "runner_up"]);
    for ((name, donor), matches) in cohort.names.iter().zip(&cohort.donors).zip(&cohort.matches) {
        for (component, found) in donor.model.components.iter().zip(matches) {
            table.push(row![name, &component.name, component.weight, found.congruence, found.runner_up]);
        }
    }
    table
}

/// A row for each rank tried on each donor.
pub fn ranks(cohort: &Cohort, trials: &[Vec<RankTrial>]) -> Table {
    let mut table = Table::new(["donor", "rank", "relative_error", "CORCONDIA", "own_rank"]);
    for (name, trials) in cohort.names.iter().zip(trials) {
        trials
            .iter()
            .for_each(|trial| table.push(row![name, trial.rank, trial.relative_error, trial.corcondia, trial.chosen]));
    }
    table
}
