//! The tables and summary fields of a comparison.

use serde_json::json;

use crate::Result;
use crate::compare::{Cohort, CurveTest, Groups, RankTrial};
use crate::output::{Directory, Summary};
use crate::progress::Progress;
use crate::report::compare::{Study, tables};
use crate::report::rounded;
use crate::statistics::quantile;

/// Writes what the test found, and tells the user.
pub fn write_test(study: &Study, directory: &Directory, summary: &mut Summary, progress: &dyn Progress) -> Result<()> {
    let (comparison, groups) = (study.comparison, &study.comparison.groups);
    directory.table("tests.csv", &tables::tests(study))?;
    directory.table("score_tests.csv", &tables::score_tests(study))?;
    directory.table("shifts.csv", &tables::shifts(study))?;
    directory.table("curves.csv", &tables::curves(study))?;
    directory.table("principal_functions.csv", &tables::principal_functions(study))?;
    directory.table("principal_scores.csv", &tables::principal_scores(study))?;

    let group = |(index, name)| json!({ "name": name, "size": groups.size(index) });
    summary.set("groups", groups.names().iter().enumerate().map(group).collect::<Vec<_>>());
    summary.set("components", comparison.tests.iter().map(|test| component(test, groups)).collect::<Vec<_>>());
    summary.set("peak_unit", study.unit());
    summary.set("warnings", &comparison.warnings);

    for test in &comparison.tests {
        let verdict = if test.significant { "significant" } else { "not significant" };
        progress.note(&format!("{}: p = {}, {verdict}", study.title(test), rounded(test.p_value)));
    }
    comparison.warnings.iter().for_each(|warning| progress.note(&format!("warning: {warning}")));
    Ok(())
}

/// One test's entry in the summary.
pub fn component(test: &CurveTest, groups: &Groups) -> serde_json::Value {
    let scores = test.fpca.modes.iter().zip(&test.outcomes).map(|(mode, outcome)| {
        json!({
            "variance_share": mode.share,
            "statistic": outcome.statistic,
            "statistic_midrank": outcome.statistic_midrank,
            "p_value": outcome.p_value,
        })
    });
    let shifts = test.shifts.iter().zip(&groups.names()[1..]).map(|(shift, group)| {
        json!({
            "group": group,
            "reference": groups.names()[0],
            "estimate": shift.estimate,
            "low": shift.low,
            "high": shift.high,
            "confidence": shift.confidence,
        })
    });
    json!({
        "name": test.curves.name,
        "peak_nm": test.peak(),
        "p_value": test.p_value,
        "significant": test.significant,
        "paper_p_value": test.paper_p_value,
        "exact": test.outcomes.iter().all(|outcome| outcome.exact),
        "statistic": test.strongest().map(|(_, outcome)| outcome.statistic),
        "statistic_midrank": test.strongest().map(|(_, outcome)| outcome.statistic_midrank),
        "scores": scores.collect::<Vec<_>>(),
        "shifts": shifts.collect::<Vec<_>>(),
    })
}

/// Writes how the donors were fitted and matched.
pub fn write_cohort(
    cohort: &Cohort,
    trials: &[Vec<RankTrial>],
    groups: &Groups,
    directory: &Directory,
    summary: &mut Summary,
) -> Result<()> {
    directory.table("donors.csv", &tables::donors(cohort, groups))?;
    directory.table("matching.csv", &tables::matching(cohort))?;
    if !trials.is_empty() {
        directory.table("ranks.csv", &tables::ranks(cohort, trials))?;
    }
    let donors = || cohort.donors.iter();
    let median = |mut values: Vec<f64>| {
        values.sort_by(f64::total_cmp);
        quantile(&values, 0.5)
    };
    summary.set("rank", cohort.rank());
    summary.set("relative_error", median(donors().map(|donor| donor.relative_error).collect()));
    summary.set("corcondia", median(donors().map(|donor| donor.corcondia).collect()));
    summary.set("full_passes", donors().map(|donor| donor.full_passes).sum::<usize>());
    summary.set("converged", donors().all(|donor| donor.converged));
    Ok(())
}
