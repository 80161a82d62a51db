//! The Rust interface.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::array::{ArrayRef, Float32Array, Int32Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::prelude::{DataFrame, SessionContext, col, lit};
use datafusion_outliers::expr_fn::{cap_outliers, iqr_bounds, is_outlier, is_outlier_iqr, log1p, mad, over, zscore};
use datafusion_outliers::{Action, Fill, Method, Model, Options, OutlierFrame, Scale, Tail};

use crate::support::{PLAIN, flagged, floats, methods_with, query, texts};

fn rides() -> RecordBatch {
    let noted = |note: &str| HashMap::from([("note".to_string(), note.to_string())]);
    let fields = [
        Field::new("zone_id", DataType::Int32, false),
        Field::new("Fare", DataType::Float32, false).with_metadata(noted("in dollars")),
        Field::new("driver", DataType::Utf8, true),
    ];
    let columns: [ArrayRef; 3] = [
        Arc::new(Int32Array::from(vec![1, 1, 1, 1, 900])),
        Arc::new(Float32Array::from(vec![1.0, 2.0, 3.0, 4.0, 100.0])),
        Arc::new(StringArray::from(vec![Some("a"), None, Some("a"), Some("b"), Some("a")])),
    ];
    RecordBatch::try_new(Arc::new(Schema::new_with_metadata(fields.to_vec(), noted("of rides"))), columns.into())
        .unwrap()
}

fn frame() -> (SessionContext, DataFrame) {
    let ctx = PLAIN.session();
    ctx.register_batch("rides", rides()).unwrap();
    let frame = ctx.read_batch(rides()).unwrap();
    (ctx, frame)
}

async fn collected(frame: datafusion::error::Result<DataFrame>) -> RecordBatch {
    let batches = frame.unwrap().collect().await.unwrap();
    concat_batches(batches[0].schema_ref(), &batches).unwrap()
}

#[tokio::test]
async fn expressions_work_in_every_method_of_a_data_frame() {
    let (fare, none, rides) = (|| col("\"Fare\""), Options::new, || frame().1);
    let flag = is_outlier_iqr(fare(), none()).unwrap();
    assert_eq!(floats(collected(rides().filter(flag.clone())).await.column(1)), [Some(100.0)]);
    assert_eq!(flagged(collected(rides().with_column("odd", flag)).await.column(3)), [4]);

    let trusted = zscore(fare(), none().filter(fare().lt(lit(4))));
    let by_driver = cap_outliers(fare(), none().by(["driver"]).method(Method::Percentile).upper(0.5).tail(Tail::Upper));
    let result = collected(rides().select([trusted.unwrap(), by_driver.unwrap(), log1p(lit(0))])).await;
    assert_eq!([0, 1, 2].map(|column| floats(result.column(column))[4]), [Some(98.0), Some(3.0), Some(0.0)]);

    let aggregates =
        vec![mad(fare(), none()).unwrap(), iqr_bounds(fare(), none().k(3.0).filter(fare().gt(lit(1)))).unwrap()];
    let result = collected(rides().aggregate(vec![], aggregates)).await;
    assert_eq!([0, 1].map(|column| texts(result.column(column)).remove(0)), ["1.0", "{lower: -73.0, upper: 103.75}"]);

    let error = is_outlier([fare()], none().method(Method::Lof).k(3.0)).unwrap_err().to_string();
    assert!(error.contains("k = 3.0 is not an option of method 'lof'"), "{error}");
}

#[tokio::test]
async fn cleaning_keeps_names_types_order_and_metadata() {
    for (action, last) in [(Action::Cap, 7.0), (Action::Impute, 2.5), (Action::Drop, 4.0)] {
        let cleaned = collected(frame().1.clean_outliers(action, Options::new().method(Method::Iqr))).await;
        assert_eq!(cleaned.schema(), rides().schema(), "{action:?}");
        assert_eq!(floats(cleaned.column(1)).last(), Some(&Some(last)), "{action:?}");
    }
    let cleaned =
        collected(frame().1.clean_outliers(Action::Null, Options::new().columns(["Fare"]).missing([2]))).await;
    assert_eq!(floats(cleaned.column(1)), [Some(1.0), None, Some(3.0), Some(4.0), None]);
    assert_eq!(cleaned.schema().field(1).metadata(), rides().schema().field(1).metadata());
}

#[tokio::test]
async fn a_data_frame_is_detected_and_summarised_as_in_sql() {
    let (ctx, rides) = frame();
    let detected = collected(rides.clone().detect_outliers(Options::new().method(Method::Mad).prefix("mad_"))).await;
    assert_eq!(detected, query(&ctx, "SELECT * FROM detect_outliers(rides, method = 'mad', prefix = 'mad_')").await);
    assert_eq!(flagged(detected.column_by_name("mad_is_outlier").unwrap()), [4]);
    let summary = collected(rides.outlier_summary(Options::new().exclude(["zone_id"]))).await;
    let cells = ["column_name", "outliers"].map(|name| texts(summary.column_by_name(name).unwrap()));
    assert_eq!(cells, [["Fare", "driver"], ["1", "0"]]);
}

#[tokio::test]
async fn a_pipeline_runs_on_data_frames_and_on_batches() {
    let options = Options::new()
        .rule("Fare", Options::new().method(Method::Iqr).missing([3]).action(Action::Null))
        .rule("zone_id", Options::new().method(Method::Range).min(0));
    let fitted = frame().1.fit_outliers(options.clone()).unwrap();
    let model = Model::from_bytes(collected(Ok(fitted.clone())).await.column(0).as_binary_view().value(0)).unwrap();
    assert_eq!(model.method(), "iqr, range");
    // Without the marker, the quartiles are 1.75 and 28.
    let described = collected(fitted.describe_model()).await;
    assert_eq!(floats(described.column_by_name("upper").unwrap()), [Some(67.375), Some(f64::INFINITY)]);
    assert_eq!(model.describe().unwrap().columns(), described.columns());

    let cleaned = [Some(1.0), Some(2.0), None, Some(4.0), None];
    assert_eq!(floats(model.treat(&rides(), Action::Drop).unwrap().column(1)), cleaned);
    for options in [options, Options::new().model(&model)] {
        assert_eq!(floats(collected(frame().1.clean_outliers(Action::Drop, options.clone())).await.column(1)), cleaned);
        let cells = collected(frame().1.outlier_cells(options.keep(["driver"]))).await;
        assert_eq!(
            ["row", "reason"].map(|name| texts(cells.column_by_name(name).unwrap())),
            [["5"], ["Fare 100 above 67.375"]]
        );
    }
}

#[test]
fn a_model_fits_scores_treats_saves_and_loads_without_a_runtime() {
    let folder = tempfile::tempdir().unwrap();
    Model::fit([rides().slice(0, 2), rides().slice(2, 3)], &["Fare"], Options::new())
        .unwrap()
        .save(folder.path().join("m"))
        .unwrap();
    let model = Model::load(folder.path().join("m")).unwrap();
    assert_eq!((model.method(), model.columns()), ("iqr", &["Fare".to_string()][..]));

    let last = rides().slice(4, 1);
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(model.flags(&last).unwrap().value(0)));
        scope.spawn(|| assert_eq!(model.scores(&last).unwrap().value(0), 48.0));
        scope.spawn(|| assert_eq!(model.reasons(&last).unwrap().value(0), "Fare 100 above 7"));
    });
    let treated = [Action::Cap, Action::Null, Action::Impute]
        .map(|action| floats(model.treat(&last, action).unwrap().column(1))[0]);
    assert_eq!(treated, [Some(7.0), None, Some(2.5)]);
    assert_eq!(model.impute(&rides(), Fill::Mean).unwrap().schema(), rides().schema());
    assert_eq!(model.treat(&rides(), Action::Drop).unwrap(), rides().slice(0, 4));
    assert!(
        model
            .flags(&last.project(&[0]).unwrap())
            .unwrap_err()
            .to_string()
            .contains("the batch has no column Fare. It has zone_id")
    );
}

#[tokio::test]
async fn a_model_is_the_one_that_sql_fits_and_takes() {
    let (ctx, rides_frame) = frame();
    let options = Options::new().method(Method::Knn).neighbors(1).scale(Scale::Raw).threshold(50.0).by(["driver"]);
    let model = Model::fit([rides()], &["Fare", "zone_id"], options).unwrap();
    let sql = "SELECT fit_outliers(\"Fare\", zone_id, method = 'knn', neighbors = 1, scale = false, threshold = 50, \
        by = driver) FROM rides";
    assert_eq!(model.as_bytes(), arrow::array::AsArray::as_binary_view(query(&ctx, sql).await.column(0)).value(0));

    let detected = collected(rides_frame.detect_outliers(Options::new().model(&model).by(["driver"]))).await;
    assert_eq!(flagged(detected.column(3)), [4]);
    assert_eq!(floats(detected.column(4)), model.scores(&rides()).unwrap().iter().collect::<Vec<_>>());
    assert!(model.treat(&rides(), Action::Cap).unwrap_err().to_string().contains("judges whole rows"));
}

#[test]
fn every_method_of_the_catalogue_has_its_variant() {
    use Method::*;
    let mut variants = [
        Iqr,
        ZScore,
        Mad,
        Percentile,
        Auto,
        AdjBox,
        Esd,
        Range,
        Ensemble,
        IForest,
        Lof,
        Knn,
        Dbscan,
        Mahalanobis,
        Ecod,
        Hbos,
        Series,
        Consistency,
    ]
    .map(Method::word);
    let mut methods =
        [methods_with("_bounds"), methods_with("_score"), vec!["series".into(), "consistency".into()]].concat();
    variants.sort_unstable();
    methods.sort();
    assert_eq!(variants[..], methods);
}

#[tokio::test]
async fn over_fits_a_call_on_each_frame() -> datafusion::error::Result<()> {
    let ctx = PLAIN.with_table(&[("x", Arc::new(Int32Array::from(vec![1, 2, 4, 8, 16])))]);
    let two_before = WindowFrameBound::Preceding(2u64.into());
    let frame = WindowFrame::new_bounds(WindowFrameUnits::Rows, two_before, WindowFrameBound::CurrentRow);
    let rolling = over(mad(col("x"), Options::new())?, vec![col("id").sort(true, false)], frame)?;
    let rows = ctx.table("t").await?.select([rolling])?.collect().await?;
    assert_eq!(floats(rows[0].column(0))[2..], [Some(1.0), Some(2.0), Some(4.0)]);
    Ok(())
}
