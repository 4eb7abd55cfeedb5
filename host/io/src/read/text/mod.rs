//! Text tables as people and spreadsheets save them.

pub mod curves;
mod numbers;
mod rows;
pub mod sample_sheet;
pub mod table;
#[cfg(test)]
mod tests;
