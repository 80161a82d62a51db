//! The numbers that people write in JSON although its parsers refuse or round them.

use serde_json::Value;

pub(super) const HUGE_STAND_IN: &str = "\0a huge integer";

/// Returns what the inference pass sees in place of a number that the JSON parser would refuse or round.
pub(super) fn stand_in(number: &str) -> String {
    match number.trim_start_matches('-') {
        "NaN" | "Infinity" => "0.5".into(),
        digits if digits.len() <= 38 => Value::from(HUGE_STAND_IN).to_string(),
        _ => "\"\"".into(),
    }
}

/// Replaces Python's `NaN` and `Infinity`, and integers beyond 64 bits, outside of strings. Returns `None` if there are
/// none.
pub(super) fn with_numbers_replaced(text: &[u8], replace: fn(&str) -> String) -> Option<Vec<u8>> {
    let (mut replaced, mut copied, mut next) = (Vec::new(), 0, 0);
    while next < text.len() {
        let length =
            text[next..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        let word = &text[next..next + length];
        let is_huge = |word: &str| {
            word.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
                && word.parse::<i64>().is_err()
                && word.parse::<u64>().is_err()
        };
        if matches!(word, b"NaN" | b"Infinity" | b"-Infinity")
            || (length >= 20 && str::from_utf8(word).is_ok_and(is_huge))
        {
            replaced.extend([&text[copied..next], replace(&String::from_utf8_lossy(word)).as_bytes()].concat());
            copied = next + length;
        } else if text[next] == b'"' {
            next += 1;
            while let Some(&byte) = text.get(next).filter(|&&byte| byte != b'"') {
                next += if byte == b'\\' { 2 } else { 1 };
            }
        }
        next += length.max(1);
    }
    (copied > 0).then(|| [&replaced, &text[copied..]].concat())
}
