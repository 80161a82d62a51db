//! Writes `docs/functions.md` from the catalogue, running each example, and fails if the file is stale.

use std::fmt::Write;

use arrow::util::pretty::pretty_format_batches;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::catalog::functions::{FUNCTIONS, FitTarget, Function, METHOD, Output};
use crate::catalog::tables::TABLE_FUNCTIONS;
use crate::methods::METHODS;
use crate::methods::options::{Allowed, OptionSpec, Setting};

const TABLE: &str = "CREATE TABLE rides (fare DOUBLE, miles DOUBLE) AS VALUES
    (5.5, 0.8), (6.0, 1.0), (7.5, 1.4), (8.0, 1.7), (8.5, 1.6), (9.0, 2.1), (10.5, 2.4),
    (11.0, 2.8), (12.5, 3.1), (13.0, 3.5), (14.5, 3.9), (350.0, 2.0)";

fn example(function: &Function) -> String {
    let columns = if function.takes_several_columns() { "fare, miles" } else { "fare" };
    let options = match function.subject {
        FitTarget::Method(method) if method.is_series() => ", time = miles",
        FitTarget::Method(method) if method.name == "range" => ", min = 0, max = 100",
        FitTarget::Method(method) if method.name == "percentile" => ", lower = 0, upper = 0.9",
        FitTarget::Method(method) if method.options.iter().any(|option| option.name == "neighbors") => {
            ", neighbors = 3"
        }
        _ => "",
    };
    let call = format!("{}({columns}{options})", function.name);
    let of_the_highest =
        |result: String| format!("SELECT fare, {result} AS result FROM rides ORDER BY fare DESC LIMIT 2");
    match function.output {
        Output::Model => format!(
            "SELECT is_outlier(fare, miles, model = (SELECT {call} FROM rides)) AS result\nFROM (VALUES (9.0, 2.0), \
             (500.0, 2.0)) AS new(fare, miles)"
        ),
        Output::Bounds => format!(
            "SELECT round(b['lower'], 2) AS lower, round(b['upper'], 2) AS upper FROM (SELECT {call} AS b FROM rides)"
        ),
        Output::Band => of_the_highest(format!("round({call}['expected'], 2)")),
        Output::Statistic => format!("SELECT round({call}, 2) AS result FROM rides"),
        Output::Flag | Output::Reason | Output::Cluster => of_the_highest(call),
        _ => of_the_highest(format!("round({call}, 2)")),
    }
}

/// The option `method` as the treatments take it. A detector has no fences to treat a value by.
static TREATING: OptionSpec = OptionSpec {
    name: METHOD.name,
    about: METHOD.about,
    allowed: Allowed::Method(|| {
        METHODS.iter().filter(|method| !method.is_detector()).map(|method| method.name).collect()
    }),
    default: Setting::Absent("'iqr', or 'series' with time, or 'consistency' for text"),
};

async fn entry(
    page: &mut String,
    ctx: &SessionContext,
    name: &str,
    about: &str,
    options: &[&OptionSpec],
    example: &str,
) -> std::fmt::Result {
    writeln!(page, "\n### `{name}`\n\n{about}\n")?;
    if !options.is_empty() {
        writeln!(page, "| Option | Default | Meaning |\n|---|---|---|")?;
        options.iter().try_for_each(|option| {
            writeln!(
                page,
                "| `{}` | {} | {}. Takes {} |",
                option.name,
                option.default,
                option.about.replace('<', "\\<"),
                option.allowed
            )
        })?;
        writeln!(page)?;
    }
    let result = ctx.sql(example).await.expect(example).collect().await.expect(example);
    writeln!(page, "```text\n{example};\n{}\n```", pretty_format_batches(&result).expect(example))
}

async fn page() -> Result<String, std::fmt::Error> {
    let ctx = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    crate::functions::register_all(&ctx).expect("a new session");
    ctx.sql(TABLE).await.expect(TABLE);
    let mut page = format!(
        "# Function reference\n\nGenerated from the catalogue by `UPDATE_DOCS=1 cargo test reference`. The examples \
         run on this table:\n\n```text\n{TABLE};\n```\n\n\
         Row functions also take [`by`, `OVER` and `FILTER`](sql.md), and [`model`](models.md). Rules also take\n\
         [`tail`, `min`, `max` and `min_rows`](rules.md), and detectors `min_rows`.\n\
         Those that can use a [frame](time-series.md) take `exclude_current`. Where there is a `method`, that \
         method's options follow.\n"
    );
    type Belongs = fn(&Function) -> bool;
    let sections: [(&str, Belongs); 7] = [
        ("Any method", |function| matches!(function.subject, FitTarget::AnyMethod) && !function.is_treatment()),
        ("Rules for one column", |function| {
            matches!(function.subject, FitTarget::Method(method) if method.is_rule()) && !function.is_treatment()
        }),
        (
            "Detectors for several columns",
            |function| matches!(function.subject, FitTarget::Method(method) if method.is_detector()),
        ),
        ("Time series", |function| matches!(function.subject, FitTarget::Method(method) if method.is_series())),
        (
            "Text and contradictions",
            |function| matches!(function.subject, FitTarget::Method(method) if method.is_consistency()),
        ),
        ("Statistics", |function| function.output == Output::Statistic),
        ("Treatments", Function::is_treatment),
    ];
    for (title, belongs) in sections {
        writeln!(page, "\n## {title}")?;
        for function in FUNCTIONS.iter().filter(|function| belongs(function)) {
            let mut options = function.documented_options();
            options.retain(|option| {
                function.positional().iter().any(|own| own.name == option.name)
                    || !["tail", "min", "max", "min_rows", "exclude_current", "model"].contains(&option.name)
            });
            if function.is_treatment() {
                options.iter_mut().filter(|option| option.name == METHOD.name).for_each(|option| *option = &TREATING);
            }
            entry(&mut page, &ctx, &function.name, &function.about, &options, &example(function)).await?;
        }
    }
    let log1p = crate::functions::log1p::Log1p::default();
    let about = datafusion::logical_expr::ScalarUDFImpl::documentation(&log1p)
        .map_or("", |documentation| &documentation.description);
    entry(&mut page, &ctx, "log1p", about, &[], "SELECT round(log1p(max(fare)), 2) AS result FROM rides").await?;

    writeln!(page, "\n## Runs")?;
    let episode = crate::functions::episode::Episode::default();
    let about = datafusion::logical_expr::WindowUDFImpl::documentation(&episode)
        .map_or("", |documentation| &documentation.description);
    let runs =
        "SELECT miles, episode(fare > 8) OVER (ORDER BY miles) AS result FROM rides ORDER BY miles LIMIT 4 OFFSET 3";
    entry(&mut page, &ctx, "episode", about, &[], runs).await?;

    writeln!(page, "\n## Table functions")?;
    let examples = [
        "SELECT * FROM detect_outliers(rides) ORDER BY fare DESC LIMIT 2",
        "SELECT * FROM clean_outliers(rides, action = 'cap', audit = true) ORDER BY fare DESC LIMIT 2",
        "SELECT column_name, count, median, upper, outliers FROM outlier_summary(rides)",
        "SELECT * FROM outlier_cells(rides, keep = [miles])",
        "SELECT column_name, start_time, end_time, rows, kind FROM outlier_events(rides, time = miles)",
        "SELECT model IS NOT NULL AS is_fitted FROM fit_outliers(rides, rules = {fare: {min: 0}})",
        "SELECT * FROM describe_model(fit_outliers(rides, rules = {fare: {method: 'iqr', min: 0}}))",
    ];
    for (function, example) in TABLE_FUNCTIONS.into_iter().zip(examples) {
        entry(&mut page, &ctx, function.name, function.about, &function.documented_options(), example).await?;
    }
    Ok(page)
}

#[tokio::test]
async fn the_reference_is_current() {
    let (path, page) = (concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md"), page().await.unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(FUNCTIONS.iter().all(|function| page.contains(&format!("### `{}`", function.name))));
    let stored = std::fs::read_to_string(path).unwrap_or_default();
    assert!(stored.lines().eq(page.lines()), "docs/functions.md is stale. Run UPDATE_DOCS=1 cargo test reference");
}
