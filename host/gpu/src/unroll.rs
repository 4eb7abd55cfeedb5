//! Unrolls a shader's loops over components.
//!
//! The small matrices then have constant indices and live in registers on every driver. Left to
//! themselves, some drivers keep triangular loops, and the matrices go to slow memory.

/// Unrolls each loop `for (var i = A; i < B; i++) {`, or with `<=`, whose bounds are sums of
/// literals, the `known` names and the counters of unrolled loops. Indentation tells where it ends.
pub fn unroll(source: &str, known: &[(&str, usize)]) -> String {
    let mut unrolled = String::new();
    expand(&source.lines().collect::<Vec<_>>(), known, &mut unrolled);
    unrolled
}

fn expand(mut lines: &[&str], known: &[(&str, usize)], out: &mut String) {
    while let [line, rest @ ..] = lines {
        lines = rest;
        let Some((counter, values)) = constant_loop(line.trim_start(), known) else {
            out.extend([line, "\n"]);
            continue;
        };
        let closing = format!("{}}}", &line[..line.len() - line.trim_start().len()]);
        let length = rest.iter().position(|line| *line == closing).expect("a loop ends at its own indentation");
        for value in values {
            out.push_str(&format!("{{ const {counter} = {value}u;\n"));
            expand(&rest[..length], &[&[(counter, value)], known].concat(), out);
            out.push_str("}\n");
        }
        lines = &rest[length + 1..];
    }
}

fn constant_loop<'a>(line: &'a str, known: &[(&str, usize)]) -> Option<(&'a str, std::ops::Range<usize>)> {
    let term = |term: &str| {
        let named = known.iter().find(|(name, _)| *name == term).map(|&(_, value)| value);
        named.or_else(|| term.strip_suffix('u')?.parse().ok())
    };
    let sum = |terms: &str| terms.split(" + ").map(term).sum::<Option<usize>>();
    let (counter, rest) = line.strip_prefix("for (var ")?.split_once(" = ")?;
    let (start, end) = rest.strip_suffix(&format!("; {counter}++) {{"))?.split_once(&format!("; {counter} <"))?;
    let end = match end.strip_prefix("= ") {
        Some(last) => sum(last)? + 1,
        None => sum(end.trim_start())?,
    };
    Some((counter, sum(start)?..end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triangular_loops_unroll_and_others_stay() {
        let source = "\
for (var r = 0u; r < RANK; r++) {
  for (var q = r + 1u; q <= 1u; q++) {
    f(r, q);
  }
}
for (var i = 0u; i < BANDS; i++) {
}
";
        let expected = "\
{ const r = 0u;
{ const q = 1u;
    f(r, q);
}
}
{ const r = 1u;
}
for (var i = 0u; i < BANDS; i++) {
}
";
        assert_eq!(unroll(source, &[("RANK", 2)]), expected);
    }
}
