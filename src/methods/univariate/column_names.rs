//! What a column's name says about whether it is a measurement.

/// The last words that mark an identifier, a code or a coordinate.
const LABELS: &str = "id key code type zip year lat latitude lon lng longitude sku phone fax fips permno ssn isbn ean upc \
    gtin cusip plz pin naics sic";
/// The last words that name a thing with a number of its own, unless the name also has one of the `MEASURES`.
const THINGS: &str = "account buyer category class client customer device district employee flight invoice member order \
    patient port product region route seller shop station status store subject supplier user vendor zone";
/// The words after which the last one is a unit, as in `sales_per_year`.
const BEFORE_UNITS: &str = "per on this";
/// The last words that mark an identifier only after another word. `NO` alone is a gas.
const NUMBER_WORDS: &str = "no nr num nbr number";
/// The whole names that tools give to a row's number. A `heat_index` is a measurement.
const ROW_NAMES: &str = "index idx row rowname rownames rownum";
/// The endings that mark an identifier even without a word boundary, as in `customerid`.
const ENDINGS: [&str; 3] = ["id", "key", "code"];
/// The ordinary words that have one of those endings.
const ORDINARY_WORDS: &str = "paid aid medicaid bid mid grid humid valid acid liquid fluid \
    solid lipid rapid hybrid covid centroid thyroid steroid opioid flavonoid turkey hockey monkey whiskey";
/// The words that mark a measurement, whose values may then be as irregular as those of a code.
const MEASURES: &str = "amount price cost fare fee total sum revenue sales salary income balance count qty quantity \
    value weight mass height length size distance duration age score cents miles km bytes seconds minutes hours ms speed \
    power horsepower pressure population";

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|other| other == word)
}

/// Returns the reason why a column of this name is not a measurement, if there is one.
pub(crate) fn excluded_by_name(name: &str) -> Option<String> {
    let words = words(name);
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => Some("it has no name".into()),
        // pandas writes its index as `Unnamed: 0` or `__index_level_0__`.
        ["unnamed" | "level", number] | ["index", "level", number] if number.parse::<u32>().is_ok() => {
            Some("it has no name".into())
        }
        [only] if is_among(only, ROW_NAMES) => Some("its name is that of a row number".into()),
        [.., before, _] if is_among(before, BEFORE_UNITS) => None,
        [before @ .., _] if before.contains(&"id") && !names_a_measure(name) => Some("its name has the word id".into()),
        [before @ .., last] => {
            let is_label = is_among(last, LABELS)
                || (!before.is_empty() && is_among(last, NUMBER_WORDS))
                || (is_among(last, THINGS) && !names_a_measure(name));
            // The shorter words also end identifiers, as `bid` does `jobid`.
            let is_ordinary =
                ORDINARY_WORDS.split(' ').any(|word| *last == word || (word.len() > 3 && last.ends_with(word)));
            let ending = ENDINGS.into_iter().find(|ending| last.ends_with(ending) && !is_ordinary);
            is_label.then_some(*last).or(ending).map(|ending| format!("its name ends in {ending}"))
        }
    }
}

/// Returns whether the name says that the column is a measurement.
pub(crate) fn names_a_measure(name: &str) -> bool {
    words(name).iter().any(|word| is_among(word, MEASURES))
}

/// Splits a name in snake or camel case into lower-case words. `PULocationID` has three.
fn words(name: &str) -> Vec<String> {
    let (letters, mut words) = (name.chars().collect::<Vec<_>>(), vec![String::new()]);
    for (index, &letter) in letters.iter().enumerate() {
        let (before, after) = (index.checked_sub(1).map(|before| letters[before]), letters.get(index + 1));
        let starts_a_word = letter.is_uppercase()
            && (before.is_some_and(|before| !before.is_uppercase()) || after.is_some_and(|after| after.is_lowercase()));
        if starts_a_word || !letter.is_alphanumeric() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_alphanumeric()) {
            word.extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::excluded_by_name;

    #[test]
    fn a_name_marks_a_label_by_its_end() {
        for label in [
            "id",
            "VendorID",
            "PULocationID",
            "payment_type",
            "zipCode",
            "Pickup Longitude",
            "ZIP",
            "customerid",
            "id_customer",
            "customer_id_2",
            "jobid",
            "store",
            "CUSTID",
            "account_no",
            "zipcode",
            "gvkey",
            "index",
            "",
            " ",
            "Unnamed: 0",
            "__index_level_0__",
        ] {
            assert!(excluded_by_name(label).is_some(), "{label}");
        }
        for measurement in [
            "paid",
            "humid",
            "age_years",
            "id_count",
            "salon",
            "NO",
            "overpaid",
            "sales_per_year",
            "total_order",
            "heat_index",
            "number_of_rooms",
            "CO(GT)",
            "ValidHours",
            "PAID",
        ] {
            assert_eq!(excluded_by_name(measurement), None, "{measurement}");
        }
    }
}
