//! The options of the SQL functions, typed.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ident, lit};

use crate::catalog::tables::{MISSING, RULES};
use crate::methods::choices::{Action, Fill, Method, Scale, Tail};
use crate::planner::syntax::{dictionary_of, entries_of, list_of};

/// The options of a call. Each setter stands for the SQL option of its name, and one that the
/// function or the method does not take is an error when the call is built.
///
/// ```
/// use datafusion_outliers::{Method, Options, Tail};
///
/// let options = Options::new().method(Method::Mad).threshold(5.0).tail(Tail::Upper).min(0).by(["zone"]);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options(pub(super) Vec<(String, Expr)>);

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($value:ident: $type:ty) => $expr:expr;)*) => {
        $($(#[$doc])* pub fn $name(self, $value: $type) -> Self {
            self.set(stringify!($name), $expr)
        })*
    };
}

fn names(names: impl IntoIterator<Item = impl Into<String>>) -> Expr {
    list_of(names.into_iter().map(ident).collect())
}

impl Options {
    /// All defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets an option by its name in SQL, to any expression. A later value replaces an earlier one.
    ///
    /// This is the way to a parameter, to groups that are computed, and to `with = <expression>`.
    pub fn set(mut self, name: &str, value: Expr) -> Self {
        self.0.retain(|(earlier, _)| earlier != name);
        self.0.push((name.into(), value));
        self
    }

    /// Adds values that stand for a missing one in one column of a data frame, as SQL's `missing = {age: [999]}`.
    /// It replaces what [`missing`](Self::missing) set for all columns.
    pub fn missing_in(self, column: &str, markers: impl IntoIterator<Item = impl Into<ScalarValue>>) -> Self {
        self.with_entry(MISSING.name, column, list_of(markers.into_iter().map(|marker| lit(marker.into())).collect()))
    }

    /// Adds a column of a data frame with options of its own, as SQL's `rules = {fare: {min: 0}}`.
    ///
    /// ```
    /// use datafusion_outliers::{Action, Method, Options};
    ///
    /// let options = Options::new()
    ///     .rule("fare", Options::new().method(Method::Mad).min(0).by(["zone"]))
    ///     .rule("passengers", Options::new().method(Method::Range).max(6).action(Action::Null));
    /// ```
    pub fn rule(self, column: &str, options: Options) -> Self {
        self.with_entry(RULES.name, column, dictionary_of(options.0))
    }

    /// Adds an entry for one column to an option that has one for each.
    fn with_entry(self, option: &str, column: &str, value: Expr) -> Self {
        let earlier = self.0.iter().find(|(name, _)| name == option).and_then(|(_, value)| entries_of(value));
        self.set(option, dictionary_of(earlier.into_iter().flatten().chain([(column.into(), value)])))
    }

    setters! {
        /// The method, for the functions that take any.
        method(method: Method) => lit(method.word());
        /// Fits each group of these columns apart.
        by(columns: impl IntoIterator<Item = impl Into<String>>) => names(columns);
        /// Learns only from the rows where this holds, as SQL's `FILTER`.
        filter(condition: Expr) => condition;
        /// The fewest values to fit on.
        min_rows(count: u64) => lit(count);
        /// Whether each row is left out of its own fit.
        exclude_current(is_left_out: bool) => lit(is_left_out);

        /// How many interquartile ranges the fences stand from the quartiles.
        k(ranges: f64) => lit(ranges);
        /// How many of the tail's usual steps make a gap, for the `auto` rule.
        gap(steps: f64) => lit(steps);
        /// The highest score of an inlier.
        threshold(score: f64) => lit(score);
        /// 1 for the sample deviation, and 0 for the population's.
        ddof(lost: u8) => lit(lost);
        /// The lower quantile.
        lower(quantile: f64) => lit(quantile);
        /// The upper quantile.
        upper(quantile: f64) => lit(quantile);
        /// The ESD test's significance level.
        alpha(level: f64) => lit(level);
        /// How many values the ESD test tries.
        max_outliers(count: u64) => lit(count);
        /// The share at each end that a trimmed or winsorized mean takes.
        proportion(share: f64) => lit(share);
        /// Which quantile `quantile` gives.
        q(quantile: f64) => lit(quantile);
        /// Which fences count.
        tail(tail: Tail) => lit(tail.word());
        /// A known lower limit.
        min(limit: impl Into<ScalarValue>) => lit(limit.into());
        /// A known upper limit.
        max(limit: impl Into<ScalarValue>) => lit(limit.into());
        /// What imputing puts in.
        with(fill: Fill) => lit(fill.word());

        /// The share of rows that a detector flags.
        contamination(share: f64) => lit(share);
        /// How a detector weighs its columns.
        scale(scale: Scale) => lit(scale.word());
        /// Decides a detector's random choices.
        seed(seed: u32) => lit(seed);
        /// The size of a forest.
        trees(count: u32) => lit(count);
        /// How many rows each tree is grown on.
        sample_size(rows: u32) => lit(rows);
        /// How many neighbours a row is compared with.
        neighbors(count: u32) => lit(count);
        /// DBSCAN's radius.
        eps(radius: f64) => lit(radius);
        /// How many rows within `eps` make a core.
        min_samples(count: u32) => lit(count);
        /// Whether the Mahalanobis distance uses the minimum covariance determinant.
        robust(is_robust: bool) => lit(is_robust);
        /// How many bars a histogram has.
        bins(count: u32) => lit(count);

        /// The column with the time of each row, which makes [`Method::Series`] the default.
        time(column: &str) => ident(column);
        /// The length of a time series' season: an interval such as `"1 day"`, or a number if the times are numbers.
        period(length: impl Into<ScalarValue>) => lit(length.into());

        /// The columns of a data frame to use, in place of all measurements.
        columns(columns: impl IntoIterator<Item = impl Into<String>>) => names(columns);
        /// Columns of a data frame to leave alone.
        exclude(columns: impl IntoIterator<Item = impl Into<String>>) => names(columns);
        /// Values that stand for a missing one in every column of a data frame. See also [`missing_in`](Self::missing_in).
        missing(markers: impl IntoIterator<Item = impl Into<ScalarValue>>) =>
            list_of(markers.into_iter().map(|marker| lit(marker.into())).collect());
        /// What is done with the outliers of one [`rule`](Self::rule).
        action(action: Action) => lit(action.word());
        /// The columns of a data frame to show beside each outlying cell.
        keep(columns: impl IntoIterator<Item = impl Into<String>>) => names(columns);
        /// Goes before the names of the columns added to a data frame.
        prefix(prefix: &str) => lit(prefix);
        /// Whether cleaning adds each changed cell's old value.
        audit(keeps_originals: bool) => lit(keeps_originals);
    }
}
