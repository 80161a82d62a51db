//! The conventions in which people write numbers, dates and missing values.

/// What `1,234` and `03/04/2024` mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Locale {
    /// Accepts only cells that mean the same in both other locales.
    Plain,
    /// A decimal point, and the month first.
    English,
    /// A decimal comma, and the day first.
    Continental,
}

impl Locale {
    pub(crate) const MARKED: [Self; 2] = [Self::English, Self::Continental];

    /// Returns the decimal mark and the thousands separator.
    #[inline(always)]
    pub(crate) fn marks(self) -> (Option<u8>, Option<u8>) {
        match self {
            Self::Plain => (None, None),
            Self::English => (Some(b'.'), Some(b',')),
            Self::Continental => (Some(b','), Some(b'.')),
        }
    }
}

/// Returns whether the cell stands for a missing value among numbers or dates.
pub(crate) fn is_marker(cell: &[u8]) -> bool {
    const MARKERS: [&str; 28] = [
        "", "na", "n/a", "n.a.", "<na>", "#na", "#n/a", "#n/a n/a", "null", "(null)", "\\n", "none", "nil", "nat", "-",
        "--", "—", "?", ".", "..", "...", ":", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?",
    ];
    // Stata tells kinds of missing values by a letter, and so does Eurostat.
    matches!(cell, [b'.', b'a'..=b'z'] | [b':', b' ', b'a'..=b'z'])
        || cell.iter().all(|&byte| byte == b'*')
        || MARKERS.iter().any(|marker| marker.as_bytes().eq_ignore_ascii_case(cell))
}
