//! Finds the curves in a table with a row for each.
//!
//! Their columns are named by position, such as `450`, `450 nm` or `cca1`. Other columns, such as
//! a subject's name or age, are left out.

use std::path::Path;

use crate::Result;
use crate::compare::Curves;
use crate::read::table::{Labels, Row, Table};

/// Columns that name a row, even if they hold numbers.
const IDENTIFIERS: [&str; 10] =
    ["", "unnamed: 0", "id", "index", "name", "sample", "subject", "donor", "patient", "file"];
/// The principal functions take time in the square of the smaller of a table's two sides.
const MAX_SMALLER_SIDE: usize = 2000;

/// What a table of curves holds.
pub struct CurveTable {
    /// A curve a row.
    pub curves: Curves,
    /// Their groups.
    pub labels: Labels,
    /// What to call each curve.
    pub members: Vec<String>,
    /// What was left out.
    pub warnings: Vec<String>,
}

/// A column of values, and where on the curves it lies.
type Column = (usize, f64);

/// Reads a table whose groups are in the column `group`, and whose curves are in columns that start with `prefix`.
pub fn read(path: &Path, group: &str, prefix: Option<&str>) -> Result<CurveTable> {
    let (table, group) = Table::read_headed(path, &[group])?;
    let labels = table.labels(group)?;
    let others: Vec<usize> = (0..table.width()).filter(|&column| column != group).collect();
    let identifier = others.iter().copied().find(|&column| is_identifier(&table.header[column]));
    let wanted = |&column: &usize| match prefix {
        Some(prefix) => table.header[column].to_lowercase().starts_with(&prefix.to_lowercase()),
        None => !is_identifier(&table.header[column]),
    };
    let candidates: Vec<usize> = others.iter().copied().filter(wanted).collect();
    let positioned = by_position(&table, &candidates)?;
    let columns = if positioned.is_empty() { in_order(&table, &candidates, prefix.is_some())? } else { positioned };

    let (mut grid, mut values, mut unused) =
        (Vec::new(), vec![Vec::new(); table.rows.len()], vec![false; table.width()]);
    candidates.iter().for_each(|&column| unused[column] = true);
    for &(column, position) in &columns {
        let numbers = table.numbers(column)?;
        if numbers.iter().any(|number| !number.is_nan()) {
            unused[column] = false;
            grid.push(position);
            values.iter_mut().zip(numbers).for_each(|(curve, number)| curve.push(number));
        }
    }
    check_size(&table, grid.len(), &values)?;

    let unused: Vec<&String> =
        table.header.iter().zip(unused).filter(|(_, unused)| *unused).map(|(name, _)| name).collect();
    let warnings =
        (!unused.is_empty()).then(|| format!("The columns {unused:?} are no part of the curves, and were left out."));
    let member =
        |row: &Row| identifier.map_or_else(|| format!("line {}", row.line), |column| row.cell(column).to_owned());
    let name = match columns[..] {
        [(column, _)] => table.header[column].clone(),
        _ => "Curves".to_owned(),
    };
    let members = table.rows.iter().map(member).collect();
    Ok(CurveTable { curves: Curves { name, grid, values }, labels, members, warnings: warnings.into_iter().collect() })
}

fn is_identifier(name: &str) -> bool {
    let name = name.to_lowercase();
    IDENTIFIERS.contains(&name.as_str()) || name.ends_with("_id") || name.ends_with(" id")
}

/// The columns whose names differ only in a number; none unless there are two or more.
fn by_position(table: &Table, candidates: &[usize]) -> Result<Vec<Column>> {
    let mut families: Vec<([String; 2], Vec<Column>)> = Vec::new();
    for &column in candidates {
        let Some((pattern, position)) = split_name(table, &table.header[column]) else { continue };
        match families.iter_mut().find(|(known, _)| *known == pattern) {
            Some((_, columns)) => columns.push((column, position)),
            None => families.push((pattern, vec![(column, position)])),
        }
    }
    families.retain(|(_, columns)| columns.len() > 1);
    if let [(_, first), (_, second), ..] = &families[..] {
        let [first, second] = [first, second].map(|columns| &table.header[columns[0].0]);
        let found = format!("the columns from {first:?} and from {second:?} look like separate curves");
        return Err(table.refusal(format!("{found}; choose one with --columns PREFIX")));
    }
    Ok(families.pop().map(|(_, columns)| columns).unwrap_or_default())
}

/// The text before and after the last number in a name, and that number.
fn split_name(table: &Table, name: &str) -> Option<([String; 2], f64)> {
    let number = |text: &str| table.number(&Row { line: 0, cells: vec![text.to_owned()] }, 0).ok().flatten();
    if let Some(position) = number(name) {
        return Some((Default::default(), position));
    }
    let end = name.rfind(|c: char| c.is_ascii_digit())? + 1;
    let before = name[..end].trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == ',');
    let start = before.len() + name[before.len()..].find(|c: char| c.is_ascii_digit())?;
    // A dash after a word is a hyphen.
    let start = if name[..start] == *"-" { 0 } else { start };
    Some(([&name[..start], &name[end..]].map(|text| text.trim().to_lowercase()), number(&name[start..end])?))
}

/// The columns that hold any number, evenly spaced. Several could as well be unrelated, so the user has to choose them.
fn in_order(table: &Table, candidates: &[usize], chosen: bool) -> Result<Vec<Column>> {
    let is_numeric = |&column: &usize| table.rows.iter().any(|row| matches!(table.number(row, column), Ok(Some(_))));
    let numeric: Vec<usize> = candidates.iter().copied().filter(is_numeric).collect();
    match numeric[..] {
        [first, second, ..] if !chosen => Err(table.refusal(format!(
            "the columns {:?} and {:?} name no positions; give a row for each curve and name each column by its \
             position, such as 450, or choose the columns with --columns PREFIX",
            table.header[first], table.header[second]
        ))),
        _ => Ok(numeric.into_iter().zip((1..).map(f64::from)).collect()),
    }
}

fn check_size(table: &Table, positions: usize, curves: &[Vec<f64>]) -> Result<()> {
    if positions == 0 {
        return Err(table.refusal("no column holds the curves' values; name each by its position, such as 450"));
    }
    if positions.min(curves.len()) > MAX_SMALLER_SIDE {
        let found = format!("it has {} curves of {positions} points", curves.len());
        return Err(
            table.refusal(format!("{found}, and only one of these may exceed {MAX_SMALLER_SIDE}; bin the curves"))
        );
    }
    for (row, curve) in table.rows.iter().zip(curves) {
        let missing = curve.iter().filter(|value| value.is_nan()).count();
        if 2 * missing > positions {
            let found = format!("line {} lacks {missing} of its {positions} values", row.line);
            return Err(
                table.refusal(format!("{found}; a curve needs at least half, so fill them in or remove the line"))
            );
        }
    }
    Ok(())
}
