//! Flags that take one of an enum's names.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use strum::{EnumMessage, VariantArray};

/// Parses a variant's name, and shows its documentation as help.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + EnumMessage + Into<&'static str> + Copy + Send + Sync,
{
    let possible = |&variant: &T| {
        PossibleValue::new(variant.into()).help(variant.get_documentation().unwrap_or_default().trim_end_matches('.'))
    };
    PossibleValuesParser::new(T::VARIANTS.iter().map(possible)).map(|name| {
        let named = |&&variant: &&T| name.eq_ignore_ascii_case(variant.into());
        *T::VARIANTS.iter().find(named).expect("only the names pass")
    })
}
