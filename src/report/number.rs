//! Formats numbers for people to read.

pub(crate) fn count(value: u64) -> String {
    with_commas(&value.to_string())
}

/// Formats a count with its noun, as in "1 row" or "2,000 rows".
pub(crate) fn counted(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

pub(crate) fn percent(share: f64) -> String {
    if share < 0.001 { "<0.1%".to_string() } else { format!("{:.1}%", 100.0 * share) }
}

/// Formats `value` with `digits` significant digits, but keeps all digits before the decimal point. Very large and very
/// small values use scientific notation.
pub(crate) fn number(value: f64, digits: usize) -> String {
    let size = value.abs();
    if size == 0.0 {
        return "0".to_string();
    }
    if !(1e-4..1e15).contains(&size) {
        let rounded = format!("{:.*e}", digits.saturating_sub(1), value).parse::<f64>().ok();
        return format!("{:e}", rounded.filter(|rounded| rounded.is_finite()).unwrap_or(value));
    }
    let decimals = (digits as f64 - 1.0 - size.log10().floor()) as usize;
    let text = format!("{size:.decimals$}");
    let (whole, fraction) = text.split_once('.').unwrap_or((text.as_str(), ""));
    let (sign, fraction) = (if value < 0.0 { "-" } else { "" }, fraction.trim_end_matches('0'));
    format!("{sign}{}{}{fraction}", with_commas(whole), if fraction.is_empty() { "" } else { "." })
}

fn with_commas(digits: &str) -> String {
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::number;

    #[test]
    fn a_number_keeps_its_whole_digits_and_loses_its_trailing_zeros() {
        for (value, expected) in [
            (-0.0, "0"),
            (-3.75, "-3.75"),
            (100.0, "100"),
            (0.012_345_6, "0.01235"),
            (999.99, "1,000"),
            (999_999_999.0, "999,999,999"),
            (1.5e-7, "1.5e-7"),
            (-1.234_56e20, "-1.235e20"),
        ] {
            assert_eq!(number(value, 4), expected);
        }
    }
}
