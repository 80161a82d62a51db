//! Lists every function that a session knows, with its documentation.

use std::collections::BTreeMap;

use datafusion::logical_expr::Documentation;

use super::state::Session;
use crate::catalog::tables::TABLE_FUNCTIONS;
use crate::io::file_format::READ_FUNCTIONS;
use crate::io::read::options::ReadOptions;
use crate::planner::udf::DOC_SECTION;

impl Session {
    /// Returns all functions by name, including table functions. This crate's functions are those in [`DOC_SECTION`].
    pub fn functions(&self) -> BTreeMap<String, Option<Documentation>> {
        let state = self.context.state();
        let mut all: BTreeMap<_, _> = state.table_functions().keys().map(|name| (name.clone(), None)).collect();
        all.extend(
            state.scalar_functions().iter().map(|(name, function)| (name.clone(), function.documentation().cloned())),
        );
        all.extend(
            state
                .aggregate_functions()
                .iter()
                .map(|(name, function)| (name.clone(), function.documentation().cloned())),
        );
        all.extend(
            state.window_functions().iter().map(|(name, function)| (name.clone(), function.documentation().cloned())),
        );
        let mut add = |name: &str, first: &str, about: &str, options: Vec<(&str, String)>| {
            let start = Documentation::builder(DOC_SECTION, about, format!("{name}({first}, option = value, ...)"));
            let whole =
                options.into_iter().fold(start, |builder, (option, about)| builder.with_argument(option, about));
            let whole = whole.build();
            match all.entry(name.into()).or_default() {
                // `fit_outliers` is an aggregate too.
                Some(other) => other.description += &format!(" In FROM, as {}: {about}", whole.syntax_example),
                none => *none = Some(whole),
            }
        };
        for function in TABLE_FUNCTIONS {
            let options = function.documented_options().into_iter();
            let options = options.map(|option| (option.name, format!("{}. Default: {}", option.about, option.default)));
            add(function.name, "table", function.about, options.collect());
        }
        for (name, kind) in READ_FUNCTIONS {
            let about = format!("A {} file, or a folder or pattern of them, as a table.", kind.extension());
            add(
                name,
                "'path'",
                &about,
                ReadOptions::known(kind).into_iter().map(|(option, about)| (option, about.into())).collect(),
            );
        }
        all
    }
}
