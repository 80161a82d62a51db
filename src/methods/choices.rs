//! The options whose value is one of a few words, as enums. The Rust interface takes them, and the methods read them.

/// A type whose values are written as words in SQL.
pub trait Choice: Sized {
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
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// As it is spelled in SQL.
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
    /// A way of finding outliers. The first seven judge each column by itself.
    Method {
        /// The fences of a box plot.
        Iqr = "iqr",
        /// Deviations from the mean.
        ZScore = "zscore",
        /// The modified z-score.
        Mad = "mad",
        /// Two quantiles.
        Percentile = "percentile",
        /// The box plot adjusted for skew.
        AdjBox = "adjbox",
        /// The generalized ESD test.
        Esd = "esd",
        /// Only the known limits.
        Range = "range",
        /// The default for several columns.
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
        /// Histograms.
        Hbos = "hbos",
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
        /// Both.
        Both = "both",
        /// Only low values are outliers.
        Lower = "lower",
        /// Only high values are outliers.
        Upper = "upper",
    }
}

words! {
    /// How a detector weighs its columns.
    Scale {
        /// By their standard deviations: SQL's `true`.
        Standard = "true",
        /// By their interquartile ranges.
        Robust = "robust",
        /// In their own units: SQL's `false`.
        Raw = "false",
    }
}

words! {
    /// Which center of the inliers replaces an outlier.
    Fill {
        /// Their median.
        Median = "median",
        /// Their mean.
        Mean = "mean",
    }
}
