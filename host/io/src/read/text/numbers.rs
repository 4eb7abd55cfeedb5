//! Numbers as they are written in any locale.

/// What a cell holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// Nothing, or a word for nothing.
    Missing,
    /// A number, and the decimal mark that it shows the table to use.
    Number(f64, Option<char>),
    /// A number such as `1,234`, whose `mark` may start the decimals or part the thousands.
    Ambiguous {
        mark: char,
        decimal: f64,
        grouped: f64,
    },
    Text,
}

impl Cell {
    pub fn of(text: &str) -> Self {
        const MISSING: [&str; 10] = ["", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", "-", "--"];
        if MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)) {
            return Self::Missing;
        }
        // Nearly every cell is plain, and has no point where one could part thousands.
        if let Some(value) = text.parse::<f64>().ok().filter(|value| value.is_finite())
            && text.bytes().nth_back(3) != Some(b'.')
        {
            return Self::Number(value, text.contains('.').then_some('.'));
        }
        let (text, divisor) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent.trim_end(), 100.0));
        let text = text.replace('−', "-");
        let parse =
            |text: &str| text.parse::<f64>().ok().filter(|value| value.is_finite()).map(|value| value / divisor);
        let read = |mark: char| {
            let (whole, fraction) = text.split_once(mark).unwrap_or((&text, ""));
            let whole = ungrouped(whole)?;
            if text.contains(mark) { parse(&format!("{whole}.{fraction}")) } else { parse(&whole) }
        };
        match (read('.'), read(',')) {
            (Some(point), Some(comma)) if point == comma => Self::Number(point, None),
            (Some(decimal), Some(grouped)) if text.contains('.') => Self::Ambiguous { mark: '.', decimal, grouped },
            (Some(grouped), Some(decimal)) => Self::Ambiguous { mark: ',', decimal, grouped },
            (Some(value), None) => Self::Number(value, Some('.')),
            (None, Some(value)) => Self::Number(value, Some(',')),
            (None, None) => Self::Text,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Number(..) | Self::Ambiguous { .. })
    }
}

/// The whole part of a number without its thousands separators, if they stand where they should.
fn ungrouped(whole: &str) -> Option<String> {
    const SEPARATORS: [char; 7] = [',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}'];
    let Some(separator) = whole.chars().find(|c| SEPARATORS.contains(c)) else { return Some(whole.to_owned()) };
    let mut groups = whole.trim_start_matches(['-', '+']).split(separator);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let leads =
        groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0'));
    (leads && groups.all(|group| group.len() == 3 && digits(group))).then(|| whole.replace(separator, ""))
}

#[cfg(test)]
mod tests {
    use super::Cell::{self, *};

    #[test]
    fn only_a_mark_before_exactly_three_digits_is_ambiguous() {
        assert_eq!(Cell::of("1,234"), Ambiguous { mark: ',', decimal: 1.234, grouped: 1234.0 });
        assert_eq!(Cell::of("0,234"), Number(0.234, Some(',')));
        assert_eq!(Cell::of("−1.234,5"), Number(-1234.5, Some(',')));
        assert_eq!(Cell::of("1,234,567"), Number(1_234_567.0, Some('.')));
        assert_eq!(Cell::of("1,00E-05"), Number(1e-5, Some(',')));
        assert_eq!(Cell::of("12 345"), Number(12_345.0, None));
        assert_eq!(Cell::of("85 %"), Number(0.85, None));
        assert_eq!(["1,2,3", "5 0", "inf", "1e999"].map(Cell::of), [Text; 4]);
    }
}
