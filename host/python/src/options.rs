//! Keywords, parsed as the command's flags. So both have the same names, defaults and checks.

use std::ffi::OsString;
use std::num::NonZeroUsize;

use clap::{Args, Command, FromArgMatches};
use fluomix::backend::Choice;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

/// What every job takes.
#[derive(Clone, Copy, Default, Args)]
#[group(skip)]
pub struct General {
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    #[arg(long)]
    pub threads: Option<NonZeroUsize>,
    #[arg(long, value_enum, default_value_t)]
    pub backend: Choice,
}

/// Each keyword with its values as text: none for `None`, and several for a flag that is repeated.
#[derive(FromPyObject)]
pub struct Keywords(Vec<(String, Vec<OsString>)>);

impl Keywords {
    /// Parses a command's options. Its inputs come apart from them.
    pub fn parse<T: Args + FromArgMatches>(&self) -> PyResult<(T, General)> {
        let command = T::augment_args(General::augment_args(Command::new("fluomix").disable_help_flag(true)));
        let mut words = vec![OsString::from("fluomix")];
        for (keyword, values) in &self.0 {
            let name = keyword.replace('_', "-");
            let is_named = |flag: &&clap::Arg| {
                flag.get_long() == Some(&name) || flag.get_all_aliases().is_some_and(|all| all.contains(&&*name))
            };
            let flag = command.get_arguments().find(is_named);
            let flag = flag.ok_or_else(|| PyTypeError::new_err(format!("unexpected keyword argument '{keyword}'")))?;
            for value in values {
                match (flag.get_action().takes_values(), value.to_str()) {
                    (true, _) => words.push([format!("--{name}=").into(), value.clone()].into_iter().collect()),
                    (false, Some("True" | "1")) => words.push(format!("--{name}").into()),
                    (false, Some("False" | "0")) => {}
                    (false, _) => return Err(PyValueError::new_err(format!("--{name} is True or False"))),
                }
            }
        }
        words.extend(command.get_positionals().filter(|input| input.is_required_set()).map(|_| "input".into()));
        let parsed = command
            .try_get_matches_from(words)
            .and_then(|matches| Ok((T::from_arg_matches(&matches)?, General::from_arg_matches(&matches)?)));
        parsed.map_err(|error| {
            let text = error.to_string();
            let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            PyValueError::new_err(cause.split_whitespace().collect::<Vec<_>>().join(" "))
        })
    }
}
