//! Enums whose variants users choose by name.

/// Declares an enum whose variants have one name in flags, keywords and JSON, and their docs as help.
#[macro_export]
macro_rules! choice {
    ($(#[$($attribute:tt)*])* pub enum $name:ident $variants:tt) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, strum::Display)]
        #[derive(strum::IntoStaticStr, strum::EnumString, strum::VariantArray, strum::EnumMessage)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        $(#[$($attribute)*])*
        pub enum $name $variants
    };
}
