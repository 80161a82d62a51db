//! The method for text columns, and for cells that contradict their row.

use datafusion_outliers_kernels::consistency::{
    Consistency, DateFormat, Decided, Dependency, GroupFences, NumberFormat, ShapeFormat, Spelling, TextColumn,
};

use super::method::{Method, MethodKind, nothing_to_check};
use crate::format::{consistency as stored, stored_as};

pub(crate) static METHOD: Method = Method {
    name: "consistency",
    outlier_is: "with a cell that is misspelt, has the wrong format, or contradicts the rest of the row",
    options: &[],
    check: nothing_to_check,
    kind: MethodKind::Consistency,
};

stored_as!(Consistency => stored::Consistency { texts => texts, dependencies => dependencies, fences => fences });
stored_as!(TextColumn => stored::TextColumn {
    spelling => spelling, blanks => blanks, rows => rows, date => date, number => number, shape => shape
});
stored_as!(Spelling => stored::Spelling {
    usual => usual, counts => counts, targets => targets, is_closed => is_closed, has_no_tail => has_no_tail
});
stored_as!(DateFormat => stored::DateFormat { rows => rows, places => places, example => example });
stored_as!(NumberFormat => stored::NumberFormat { rows => rows, range => range, unit => unit });
stored_as!(ShapeFormat => stored::ShapeFormat {
    rows => rows, is_exact => is_exact, main => main, allowed => allowed, example => example
});
stored_as!(Dependency => stored::Dependency { key => key, column => column, groups => groups });
stored_as!(Decided => stored::Decided { value => value, agreeing => agreeing, rows => rows });
stored_as!(GroupFences => stored::GroupFences { key => key, column => column, groups => groups });
