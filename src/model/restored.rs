//! A stored model, made ready for the columns and the output of one call.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;

use super::apply::{Apply, Rows};
use super::call::OnColumns;
use super::column::{cast, plain_type, with_lane};
use super::detect::Detection;
use super::groups::Finder;
use super::request::{Learned, Sides};
use super::rules::{Combined, requests};
use super::spec::Spec;
use super::stored::{Body, DAMAGED, Stored, StoredColumn, StoredGroup, StoredKey, holds};
use super::table::{Finished, Table};
use crate::methods::options::listed;
use crate::methods::{Kind, Method};
use crate::stats::real::Real;
use crate::stats::stop::Stop;

pub struct Restored {
    pub is_detector: bool,
    applier: OnColumns,
    /// Of the stored groups, in types that the call's keys convert to. `None` without `by`.
    finder: Option<Finder>,
}

impl Restored {
    pub fn new(bytes: &[u8], spec: &Spec, key_types: &[DataType]) -> Result<Self> {
        let refusal = |problem: &str| DataFusionError::Execution(format!("{}: {problem}", spec.function.name));
        let mut stored = Stored::from_bytes(bytes).map_err(|problem| refusal(&problem))?;
        let method = Method::named(&stored.method).ok_or_else(|| {
            refusal(&format!(
                "this release has no method '{}', which the model uses. Upgrade to a newer release",
                stored.method
            ))
        })?;
        if let Some(asked) = spec.settings.method.filter(|asked| *asked != method) {
            return Err(refusal(&format!(
                "the model was fitted with method '{}', not '{}'. Use is_outlier, outlier_score or the like without \
                 method",
                method.name, asked.name
            )));
        }
        spec.function.check_method(method)?;
        let chosen = choose(&mut stored, spec).map_err(|problem| refusal(&problem))?;
        let (output, spec) = (spec.function.output, &spec.narrowed(&chosen));
        check_columns(&stored, spec).map_err(|problem| refusal(&problem))?;
        let keys = keys(&stored, spec, key_types).map_err(|problem| refusal(&problem))?;

        let moves: Vec<Move> = stored
            .columns
            .iter()
            .zip(&spec.columns)
            .map(|(from, to)| Move { from: from.places, to: to.kind.places(), is_exact: !to.kind.is_float() })
            .collect();
        let applier: Box<dyn Apply> = match (stored.body, method.kind) {
            (Body::Rule(columns), Kind::Rule { .. }) => Box::new(rule(spec, &columns, &moves)?),
            (Body::Detector(groups), Kind::Detector { .. }) => {
                let mut of_method = spec.clone();
                of_method.settings.method = Some(method);
                let model = |stored: StoredGroup| {
                    stored.model(&of_method).filter(|model| model.examples.is_some()).ok_or_else(|| refusal(DAMAGED))
                };
                Box::new(Detection {
                    spec: spec.clone(),
                    models: groups.into_iter().map(|group| group.map(model).transpose()).collect::<Result<_>>()?,
                    known_scores: Vec::new(),
                })
            }
            _ => return Err(refusal(DAMAGED)),
        };
        let finder = (!keys.is_empty()).then(|| Finder::new(keys));
        if finder.as_ref().map_or(Ok(false), Finder::has_equal_keys)? {
            return Err(refusal(
                "the by keys' types cannot tell the model's groups apart. Cast them to the types that were fitted",
            ));
        }
        let applier = OnColumns { output, chosen, inner: applier };
        Ok(Self { is_detector: !method.is_rule(), applier, finder })
    }

    pub fn apply(&self, columns: &[ArrayRef], keys: &[ArrayRef], replacements: Option<&ArrayRef>) -> Result<ArrayRef> {
        let groups = self.finder.as_ref().map(|finder| finder.groups(keys)).transpose()?;
        self.applier.apply(&Rows {
            columns,
            replacements,
            groups: groups.as_deref(),
            gathered_at: None,
            stop: &Stop::default(),
        })
    }
}

/// From the axis of a stored column to that of the column that it is applied to.
struct Move {
    from: i32,
    to: i32,
    is_exact: bool,
}

impl Move {
    fn point(&self, point: Real) -> Real {
        point.moved(self.from, self.is_exact.then_some(self.to))
    }
}

fn rule(spec: &Spec, columns: &[(Sides, Vec<Learned>)], moves: &[Move]) -> Result<Combined> {
    let sides = |place: usize| {
        let (sides, kind) = (columns.get(place)?.0, &spec.columns.get(place)?.kind);
        Some(Sides { limits: sides.limits.map(|limit| kind.nearest_if_float(moves[place].point(limit))), ..sides })
    };
    let mut parts = Vec::new();
    for (place, request) in requests(spec, sides)? {
        let change = &moves[place];
        let groups = columns[place]
            .1
            .iter()
            .map(|learned| learned.moved(|point| change.point(point), 10f64.powi(change.to - change.from)));
        let finished = with_lane!(request.column.kind.lane, T => {
            let mut table = Table::<T>::default();
            groups.for_each(|learned| table.add_group(&request, Some(&learned)));
            table.finish(&request)?
        });
        if let Finished::Applier(applier) = finished {
            parts.push(applier);
        }
    }
    Ok(Combined { spec: spec.clone(), parts })
}

/// The places of the call's columns that the model is for. A treatment takes its own column out of a
/// rule's several, and a table function offers all that the table has.
fn choose(stored: &mut Stored, spec: &Spec) -> Result<Vec<usize>, String> {
    let place_of = |own: &StoredColumn| {
        let is_named =
            |is_same: fn(&str, &str) -> bool| spec.columns.iter().position(|given| is_same(&given.name, &own.name));
        is_named(str::eq).or_else(|| is_named(str::eq_ignore_ascii_case))
    };
    if let (true, Body::Rule(columns)) = (spec.function.is_treatment(), &mut stored.body) {
        let kept = stored.columns.iter().position(|own| place_of(own).is_some());
        if kept.is_some() || spec.chooses_columns {
            *columns = Vec::from_iter(kept.map(|kept| columns.swap_remove(kept)));
            stored.columns = Vec::from_iter(kept.map(|kept| stored.columns.swap_remove(kept)));
        }
    }
    if !spec.chooses_columns {
        return Ok((0..spec.columns.len()).collect());
    }
    let absent = |own: &StoredColumn| {
        format!(
            "the table has no column {}, which the model needs. Name its stand-ins in order, as in columns = [a, b]",
            own.name
        )
    };
    stored.columns.iter().map(|own| place_of(own).ok_or_else(|| absent(own))).collect()
}

/// Whether there are as many names, and each that is among `own` is in its own place.
fn are_in_place(own: &[&String], given: &[&String]) -> bool {
    let is_known = |name: &str| own.iter().any(|own| own.eq_ignore_ascii_case(name));
    own.len() == given.len()
        && own.iter().zip(given).all(|(own, given)| own.eq_ignore_ascii_case(given) || !is_known(given))
}

/// Columns may have other names than in the fit, but a name that the model knows must be in its place.
fn check_columns(stored: &Stored, spec: &Spec) -> Result<(), String> {
    let pairs = || stored.columns.iter().zip(&spec.columns);
    let own: Vec<&String> = stored.columns.iter().map(|column| &column.name).collect();
    let given: Vec<&String> = spec.columns.iter().map(|column| &column.name).collect();
    if !are_in_place(&own, &given) {
        let (own, given) = (listed(own, "and"), listed(given, "and"));
        return Err(format!(
            "the model was fitted on {own}, but is given {given}. Give the same columns in the same order"
        ));
    }
    match pairs().find(|(own, given)| own.holds != holds(&given.kind) && *given.kind.plain() != DataType::Null) {
        Some((own, given)) => Err(format!(
            "the model's column {} holds {}, but {} holds {}",
            own.name,
            own.holds,
            given.name,
            holds(&given.kind)
        )),
        None => Ok(()),
    }
}

fn keys(stored: &Stored, spec: &Spec, given: &[DataType]) -> Result<Vec<ArrayRef>, String> {
    let own: Vec<&String> = stored.keys.iter().map(|key| &key.name).collect();
    if !are_in_place(&own, &spec.keys.iter().collect::<Vec<_>>()) {
        let by = |keys: String| if keys.is_empty() { "no by".into() } else { format!("by {keys}") };
        let (own, given) = (by(listed(own, "and")), by(listed(&spec.keys, "and")));
        return Err(format!(
            "the model was fitted with {own}, but is given {given}. Give the same by as to fit_outliers"
        ));
    }
    let convert = |(key, given): (&StoredKey, &DataType)| {
        let (keys, given) = (key.array().ok_or(DAMAGED)?, plain_type(given));
        let own = keys.data_type();
        let is_alike = (own.is_string(), own.is_temporal()) == (given.is_string(), given.is_temporal())
            || own.is_null()
            || given.is_null();
        let common = comparison_coercion(own, given).filter(|_| is_alike).and_then(|common| cast(&keys, &common).ok());
        common.ok_or_else(|| {
            format!("the model's by key is {own}, but is given as {given}. Give the same by as to fit_outliers")
        })
    };
    stored.keys.iter().zip(given).map(convert).collect()
}
