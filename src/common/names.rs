//! The one rule by which a name that a user typed is matched to a column or a table.

/// Returns the name that equals `typed`, or else the only name that differs from it just in case.
pub(crate) fn resolve_name<'a>(typed: &str, names: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    let is_alike = |name: &&String| {
        if typed.is_ascii() { name.eq_ignore_ascii_case(typed) } else { name.to_lowercase() == typed.to_lowercase() }
    };
    let alike: Vec<&String> = names.into_iter().filter(is_alike).collect();
    let is_unique = alike.iter().all(|name| *name == alike[0]);
    alike.iter().find(|name| **name == typed).or(alike.first().filter(|_| is_unique)).copied()
}

/// Returns the index of the first name that equals the result of [`resolve_name`].
pub(crate) fn find_name<'a>(typed: &str, mut names: impl Iterator<Item = &'a String> + Clone) -> Option<usize> {
    let found = resolve_name(typed, names.clone())?;
    names.position(|name| name == found)
}
