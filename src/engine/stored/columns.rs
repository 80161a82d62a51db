//! Pairs the columns of a stored model with those of a call.

use arrow::datatypes::DataType;

use super::save::type_family;
use crate::catalog::functions::Output;
use crate::common::names::find_name;
use crate::engine::spec::CallSpec;
use crate::format::v2;
use crate::methods::options::listed;

/// A column of a stored model, and the column of the call that it applies to.
#[derive(Clone, Copy)]
pub(crate) struct Pair {
    pub part: usize,
    pub in_part: usize,
    pub in_call: usize,
}

/// Returns the pairs in the order of the model's columns, or says why the call does not suit the model.
///
/// A table function offers all columns of its table, and the model's are found by name. Otherwise the call's columns
/// stand in for the model's by position, unless they name some columns of a model with several parts.
pub(crate) fn pair_columns(parts: &[v2::Part], spec: &CallSpec) -> Result<Vec<Pair>, String> {
    let own: Vec<(usize, usize, &String)> = (0..parts.len())
        .flat_map(|part| parts[part].columns.iter().enumerate().map(move |(index, column)| (part, index, &column.name)))
        .collect();
    let given: Vec<&String> = spec.columns.iter().map(|column| &column.name).collect();
    let by_name = |&(part, in_part, name): &(usize, usize, &String)| {
        Some(Pair { part, in_part, in_call: find_name(name, given.iter().copied())? })
    };
    let names = || own.iter().map(|&(.., name)| name);
    let pairs: Vec<Pair> = if spec.function.is_for_one_column() {
        // Of two columns whose names differ only in case, the one with the very name comes first.
        find_name(given[0], names()).and_then(|index| by_name(&own[index])).into_iter().collect()
    } else {
        own.iter().filter_map(by_name).collect()
    };
    let absent_among =
        |names: &[&String]| own.iter().find(|(.., name)| find_name(name, names.iter().copied()).is_none());
    // A verdict concerns one column, but the candidates for its keys show which others the table has.
    let absent = match (spec.function.output, spec.function.is_for_one_column()) {
        (Output::Verdict, _) => absent_among(&spec.keys.iter().collect::<Vec<_>>()),
        (_, true) => None,
        (_, false) => absent_among(&given),
    };
    if let Some((.., absent)) = absent.filter(|_| spec.chooses_columns) {
        return Err(format!(
            "the table has no column {absent}, which the model needs. Name its stand-ins in order, as in columns = [a, b]"
        ));
    }
    let is_by_name = spec.chooses_columns
        || match spec.function.is_for_one_column() {
            true => !pairs.is_empty(),
            false => parts.len() > 1 && pairs.len() == given.len(),
        };
    if !is_by_name && !are_in_place(&names().collect::<Vec<_>>(), &given) {
        let (own, given) = (listed(names(), "and"), listed(given, "and"));
        return Err(format!(
            "the model was fitted on {own}, but is given {given}. Give the same columns in the same order"
        ));
    }
    let by_position = own.iter().enumerate().map(|(in_call, &(part, in_part, _))| Pair { part, in_part, in_call });
    let pairs = if is_by_name { pairs } else { by_position.collect() };
    for pair in &pairs {
        let (own, given) = (&parts[pair.part].columns[pair.in_part], &spec.columns[pair.in_call]);
        let family = type_family(&given.kind);
        if own.family != family && *given.kind.plain() != DataType::Null {
            return Err(format!(
                "the model's column {} holds {}, but {} holds {family}",
                own.name, own.family, given.name
            ));
        }
    }
    Ok(pairs)
}

/// Returns whether the lists are equally long, and each `given` name that is in `own` has the same position there.
fn are_in_place(own: &[&String], given: &[&String]) -> bool {
    let is_in_place = |(index, name): (usize, &&String)| {
        find_name(name, own.iter().copied()).is_none_or(|found| own[found] == own[index])
    };
    own.len() == given.len() && given.iter().enumerate().all(is_in_place)
}
