//! What every method declares about itself.

use super::multivariate::detector;
use super::options::OptionSpec;
use super::univariate::rule;
use super::values::OptionValues;

/// The declaration of an outlier method: its name, its options and how it is fitted.
#[derive(Debug)]
pub(crate) struct Method {
    /// The name in SQL, as in `method = 'iqr'` and `is_outlier_iqr`.
    pub name: &'static str,
    /// The text that completes "an outlier is a value ..." for a rule, and "a row ..." for a detector.
    pub outlier_is: &'static str,
    /// The method's own options. A rule lists them in the order in which they can be given by position.
    pub options: &'static [&'static OptionSpec],
    /// Refuses options that are each allowed but make no sense together.
    pub check: fn(&OptionValues) -> Result<(), String>,
    pub kind: MethodKind,
}

/// Whether a method is a univariate rule, a multivariate detector or one of its own kind, with the functions that fit it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum MethodKind {
    /// Judges one column by fences.
    Rule { needs: rule::Needs, fit: rule::FitRule, framed: Option<rule::RollingFit> },
    /// Judges several columns together.
    Detector { score_is: &'static str, takes_categories: bool, train: detector::Train, load: detector::Load },
    /// Judges each column along a column of times.
    Series,
    /// Judges each cell by the habits of its column and of its table.
    Consistency,
}

impl Method {
    /// Returns whether a fit needs all its rows in memory at once.
    pub(crate) fn holds_rows(&self) -> bool {
        matches!(
            self.kind,
            MethodKind::Rule { needs: rule::Needs::Sorted, .. }
                | MethodKind::Detector { train: detector::Train::InMemory(_), .. }
        )
    }

    pub(crate) fn framed(&self) -> Option<rule::RollingFit> {
        if let MethodKind::Rule { framed, .. } = self.kind { framed } else { None }
    }

    pub(crate) fn takes_frames(&self) -> bool {
        self.framed().is_some()
    }

    /// Returns whether the method accepts columns of text and booleans.
    pub(crate) fn takes_categories(&self) -> bool {
        matches!(self.kind, MethodKind::Detector { takes_categories: true, .. } | MethodKind::Consistency)
    }

    pub(crate) fn is_detector(&self) -> bool {
        matches!(self.kind, MethodKind::Detector { .. })
    }

    pub(crate) fn is_series(&self) -> bool {
        matches!(self.kind, MethodKind::Series)
    }

    pub(crate) fn is_consistency(&self) -> bool {
        matches!(self.kind, MethodKind::Consistency)
    }

    pub(crate) fn is_rule(&self) -> bool {
        matches!(self.kind, MethodKind::Rule { .. })
    }
}

impl PartialEq for Method {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

pub(crate) fn nothing_to_check(_: &OptionValues) -> Result<(), String> {
    Ok(())
}
