//! Enums for the options whose value is one of a few words. The Rust API takes them, and the methods read them.

/// A type whose values are written as words in SQL.
pub(crate) trait Choice: Sized {
    fn from_word(word: &str) -> Option<Self>;
}

impl Choice for bool {
    fn from_word(word: &str) -> Option<Self> {
        word.parse().ok()
    }
}

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Returns the value as it is spelled in SQL.
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl Choice for $name {
            fn from_word(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

words! {
    /// A way of finding outliers. The first eight judge each column by itself.
    Method {
        /// What stands apart from the column's own tail. It is the default for whole tables.
        Auto = "auto",
        /// The fences of a box plot.
        Iqr = "iqr",
        /// The distance from the mean, in standard deviations.
        ZScore = "zscore",
        /// The modified z-score.
        Mad = "mad",
        /// Fences at two quantiles.
        Percentile = "percentile",
        /// The box plot adjusted for skew.
        AdjBox = "adjbox",
        /// The generalized ESD test.
        Esd = "esd",
        /// The known limits `min` and `max`, with no fitted fences.
        Range = "range",
        /// An ensemble of three distances, which is the default for several columns.
        Ensemble = "ensemble",
        /// The isolation forest.
        IForest = "iforest",
        /// The local outlier factor.
        Lof = "lof",
        /// The distance to the nearest neighbours.
        Knn = "knn",
        /// DBSCAN's noise.
        Dbscan = "dbscan",
        /// The Mahalanobis distance.
        Mahalanobis = "mahalanobis",
        /// Empirical tail probabilities.
        Ecod = "ecod",
        /// The histogram-based outlier score.
        Hbos = "hbos",
        /// The distance from a time series' trend and seasons, which is the default with `time`.
        Series = "series",
        /// Wrong spellings and formats of text, and cells that contradict their row. It is the default for a text column.
        Consistency = "consistency",
    }
}

words! {
    /// What is done with outliers.
    Action {
        /// Their rows are removed.
        Drop = "drop",
        /// They are clipped to the fences.
        Cap = "cap",
        /// They become NULL.
        Null = "null",
        /// They are replaced, by default with the inliers' median.
        Impute = "impute",
    }
}

words! {
    /// Which of a rule's fences count.
    Tail {
        /// Both low and high values are outliers.
        Both = "both",
        /// Only low values are outliers.
        Lower = "lower",
        /// Only high values are outliers.
        Upper = "upper",
    }
}

words! {
    /// How a detector scales its columns.
    Scale {
        /// Columns are divided by their standard deviations. This is `true` in SQL.
        Standard = "true",
        /// Columns are divided by their interquartile ranges.
        Robust = "robust",
        /// Columns keep their own units. This is `false` in SQL.
        Raw = "false",
    }
}

words! {
    /// Which center of the inliers replaces an outlier.
    Fill {
        /// The median of the inliers.
        Median = "median",
        /// The mean of the inliers.
        Mean = "mean",
    }
}
