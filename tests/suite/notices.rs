//! A session says what a result does not show, and a check that could not check fails.

use std::sync::{Arc, Mutex};

use datafusion_outliers::Session;

use crate::binary::{complaint, folder_with, outliers};

/// The group `a` has 1, 2, 3, 4, 100, whose fences are -1 and 7. The group `b` has one row.
pub(crate) const TABLES: &str = "
    CREATE TABLE t (g TEXT, x INT, flat INT) AS
    VALUES ('a', 1, 0), ('a', 2, 0), ('a', 3, 0), ('a', 4, 0), ('a', 100, 5), ('b', 3, 0);
    CREATE TABLE models AS SELECT fit_outliers(x, by = g) AS rule, fit_outliers(x, by = g, method = 'knn') AS detector
    FROM t WHERE g = 'a'";

const UNSCORED: &str = "Unscored, with too few values to learn from: 1 of 6 rows of x.";

pub(crate) const CASES: [(&str, &[&str]); 17] = [
    (
        "SELECT * FROM clean_outliers((SELECT * FROM t WHERE g = 'a'), action = 'drop', model = (SELECT rule FROM models))",
        &["clean_outliers dropped 1 of 5 rows."],
    ),
    (
        "SELECT count(*) FROM detect_outliers((SELECT x, x - x AS flat FROM t), model = (SELECT model FROM \
         fit_outliers((SELECT x, x - x AS flat FROM t)))) WHERE is_outlier",
        &[
            "Columns used: x, flat.",
            "Left alone, since most values are equal and the fences meet (min and max still apply): 6 of 6 rows of flat.",
        ],
    ),
    ("SELECT is_outlier_iqr(x) FROM t", &[]),
    ("SELECT is_outlier(x, by = g), outlier_score(x, by = g), outlier_reason(x, by = g) FROM t", &[UNSCORED]),
    ("SELECT is_outlier_hbos(x, by = g) FROM t", &[UNSCORED]),
    ("SELECT outlier_reason(x) OVER (ORDER BY x ROWS 3 PRECEDING) FROM t", &[UNSCORED]),
    (
        "SELECT outlier_reason(x) OVER (PARTITION BY g ORDER BY x ROWS 3 PRECEDING) FROM t",
        &["Unscored, with too few values to learn from: 2 of 6 rows of x."],
    ),
    (
        "SELECT episode(odd) OVER (PARTITION BY g ORDER BY x) FROM (SELECT *, is_outlier(x, by = g) AS odd FROM t)",
        &[UNSCORED],
    ),
    (
        "SELECT is_outlier_iqr(flat) FROM t",
        &["Judged by fences that meet, which flag every value but one: 6 of 6 rows of flat."],
    ),
    (
        "SELECT cap_outliers(flat) FROM t",
        &[
            "Left alone, since most values are equal and the fences meet (min and max still apply): 6 of 6 rows of flat.",
        ],
    ),
    (
        "SELECT count(*) FROM t WHERE is_outlier_zscore(x)",
        &["Among too few values for any z-score to pass (use method = 'mad'): 6 of 6 rows of x."],
    ),
    (
        "SELECT * FROM (SELECT is_outlier(x, by = g, model = (SELECT rule FROM models)) AS odd FROM t) WHERE odd",
        &["Judged by the pooled fit, in groups that the model never saw: 1 of 6 rows of x."],
    ),
    (
        "SELECT outlier_score(x, by = g, model = (SELECT detector FROM models)) FROM t",
        &["Unscored, in groups that the model never saw: 1 of 6 rows of x."],
    ),
    (
        "SELECT is_outlier(x, by = g, model = rule) FROM t LEFT JOIN models ON g = 'a'",
        &["Unscored, with a NULL model: 1 of 6 rows of x."],
    ),
    (
        "SELECT count(*) FROM clean_outliers(t, action = 'drop', columns = [x])",
        &["clean_outliers dropped 1 of 6 rows."],
    ),
    (
        "SELECT * FROM clean_outliers(t, action = 'cap', columns = [x], audit = true) WHERE x > 2",
        &["clean_outliers changed 1 cell: 1 of x."],
    ),
    (
        "SELECT * FROM clean_outliers(t, action = 'cap', columns = [x], audit = true, model = (SELECT fit_outliers(x) \
         FROM t)) WHERE x > 2",
        &["clean_outliers changed 1 cell: 1 of x."],
    ),
];

pub(crate) fn listen(session: &Session) -> Arc<Mutex<Vec<String>>> {
    let notices = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&notices);
    session.on_notice(move |notice| heard.lock().unwrap().push(notice.to_string()));
    notices
}

#[tokio::test]
async fn a_session_tells_each_finding_once_for_each_run() {
    let session = Session::new().unwrap();
    session.sql(TABLES).await.unwrap();
    let notices = listen(&session);
    for (sql, expected) in CASES {
        session.sql(&format!("CREATE OR REPLACE VIEW v AS {sql}")).await.unwrap();
        for _ in 0..2 {
            session.sql("SELECT * FROM v").await.unwrap().collect().await.unwrap();
            assert_eq!(std::mem::take(&mut *notices.lock().unwrap()), expected, "{sql}");
        }
    }
}

#[test]
fn a_marker_that_was_spared_is_named_with_the_option_that_removes_it() {
    let readings: String =
        (0..40).map(|row| if row < 3 { "-200\n".into() } else { format!("{}\n", row / 2) }).collect();
    let folder = folder_with(&[("air.csv", format!("CO(GT)\n{readings}").as_bytes())]);
    let output = outliers(
        folder.path(),
        &["air.csv", "-c", "SELECT min(\"CO(GT)\") AS m FROM clean_outliers(air, action = 'cap')"],
    );
    assert_eq!(output.stdout, b"m\n-200\n");
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.contains("left 3 cells alone") && said.contains("add missing = {\"CO(GT)\": [-200]}."), "{said}");
}

#[test]
fn a_check_that_could_not_check_fails() {
    let folder = folder_with(&[("t.csv", b"id,x\n1,1\n2,2\n3,3\n4,900\n")]);
    for (condition, cause) in [
        ("is_outlier(x, model = (SELECT fit_outliers(x) FROM t WHERE x < 0))", "no rows to learn from"),
        ("is_outlier(x, model = (SELECT m FROM (SELECT fit_outliers(x) AS m FROM t) LIMIT 0))", "the model is NULL"),
        ("is_outlier_iqr(x, by = id)", "could not judge any row. Unscored"),
        ("is_outlier_zscore(x)", "could not judge any row. Among too few"),
    ] {
        let sql = format!("SELECT * FROM t WHERE {condition}");
        let said = complaint(folder.path(), &["t.csv", "-q", "--fail-if-rows", "-c", &sql]);
        assert!(said.contains(cause), "{condition}: {said}");
    }
}
