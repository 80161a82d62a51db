//! The option `rules`, which gives each of some columns options of its own.

use datafusion::common::{Column, Result, ScalarValue};
use datafusion::logical_expr::{Expr, lit};

use super::reader::Reader;
use crate::catalog::functions::METHOD;
use crate::catalog::tables::{ACTION, MISSING, RULES};
use crate::methods::METHODS;
use crate::methods::choices::{Action, Fill};
use crate::methods::options::{Allowed, MAX, MIN, OptionSpec, Setting, WITH};
use crate::methods::series::TIME;
use crate::planner::syntax::{dictionary_of, entries_of, items_of, list_of};

/// The names and values of some options, as they were typed.
pub(crate) type NamedOptions = Vec<(String, Expr)>;

pub(super) fn option_of<'a>(options: &'a NamedOptions, name: &str) -> Option<&'a Expr> {
    options.iter().find(|(other, _)| other == name).map(|(_, value)| value)
}

/// A model cannot store an expression.
static STORED_WITH: OptionSpec =
    OptionSpec { allowed: Allowed::Word(&["median", "mean"]), default: Setting::Word("median"), ..WITH };

/// The options of one column.
pub(super) struct Rule {
    pub column: usize,
    pub action: Option<Action>,
    pub with: Option<Fill>,
    pub missing: Option<Vec<ScalarValue>>,
    for_the_method: NamedOptions,
}

impl Rule {
    /// Returns the options of the column's fit: its own, and those of the call that it does not override. A rule with
    /// another method takes none of the options of the call's method, since a threshold means something else to each.
    pub(super) fn options_with(&self, of_call: &NamedOptions) -> NamedOptions {
        let method = option_of(&self.for_the_method, METHOD.name);
        let has_other_method = method.is_some() && method != option_of(of_call, METHOD.name);
        let is_of_a_method = |name: &str| {
            let mut options = METHODS.iter().flat_map(|method| method.options);
            ![MIN.name, MAX.name].contains(&name) && options.any(|option| option.name == name)
        };
        let is_overridden =
            |name: &str| option_of(&self.for_the_method, name).is_some() || (has_other_method && is_of_a_method(name));
        let inherited = of_call.iter().filter(|(name, _)| !is_overridden(name));
        // An empty list of keys turns the call's `by` off.
        let own =
            self.for_the_method.iter().filter(|(name, value)| name != "by" || !items_of(value.clone()).is_empty());
        own.chain(inherited).cloned().collect()
    }
}

pub(super) fn read_rules(reader: &Reader) -> Result<Vec<Rule>> {
    let Some(value) = reader.value(&RULES)? else { return Ok(Vec::new()) };
    let Some(entries) = entries_of(value).filter(|entries| !entries.is_empty()) else {
        return reader.not_allowed(&RULES, value);
    };
    let columns = reader.indices(&RULES, entries.iter().map(|(name, _)| lit(name)))?;
    columns
        .into_iter()
        .zip(entries)
        .map(|(column, (name, options))| read_rule(reader, column, name, &options))
        .collect()
}

fn read_rule(of_call: &Reader, column: usize, name: String, value: &Expr) -> Result<Rule> {
    let Some(entries) = entries_of(value) else { return of_call.not_allowed(&RULES, value) };
    let (mut own, mut for_the_method) = (Vec::new(), Vec::new());
    for (option, value) in entries {
        match option.to_lowercase() {
            option if option == MISSING.name => own.push((option, dictionary_of([(name.clone(), value)]))),
            option if option == ACTION.name || option == WITH.name => own.push((option, value)),
            option if option == TIME.name => {
                return of_call.function.refuse("time cannot be given in rules. Give it to the call, with columns");
            }
            option if option == "by" => for_the_method.push((option, keys(of_call, value)?)),
            option => for_the_method.push((option, value)),
        }
    }
    let reader = Reader { own, ..*of_call };
    let (action, with) = (reader.choice(&ACTION)?, reader.choice(&STORED_WITH)?);
    if with.is_some() && action.is_some_and(|action| action != Action::Impute) {
        return reader.function.refuse(format!("the rule of {name} has with, which is only for action = 'impute'"));
    }
    Ok(Rule { column, action, with, missing: reader.missing([].into_iter())?.remove(&column), for_the_method })
}

/// Resolves the columns among a rule's keys as the names of the rules are, whatever their case.
fn keys(reader: &Reader, value: Expr) -> Result<Expr> {
    let key = |key: Expr| match key {
        Expr::Column(_) => {
            let index = reader.indices(&RULES, [key])?[0];
            Ok(Expr::Column(Column::from(reader.input.schema().qualified_field(index))))
        }
        other => Ok(other),
    };
    items_of(value).into_iter().map(key).collect::<Result<_>>().map(list_of)
}
