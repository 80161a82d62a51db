//! A real scheduler and two executors on loopback, against one machine.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, DictionaryArray, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Int8Type;
use arrow::ipc::writer::FileWriter;
use arrow_flight::flight_service_client::FlightServiceClient;
use async_trait::async_trait;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, Result, TableReference};
use datafusion::datasource::MemTable;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use datafusion_outliers::Session;
use datafusion_outliers::cluster::{ClusterKey, use_cluster_with_key};
use futures::{StreamExt, stream};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use tempfile::TempDir;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::binary::{Server, command, complaint, folder_with, names_in, outliers, printed, wait_until, write_parquet};
use crate::large::{DETECTORS, GROUPS, ORDERED, RULES, TABLES, assert_same_answer, write_table};
use crate::minio::Minio;
use crate::support::{Layout, PLAIN};
use crate::{notices, slt};

struct Cluster {
    address: String,
    /// Each with its temporary folder.
    executors: Vec<(Server, TempDir)>,
    scheduler: Option<Server>,
    folder: TempDir,
}

fn has_files(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.path().is_file() || has_files(&entry.path()))
}

/// Starts a server, and returns it with the address that it prints.
fn serve(command: &mut Command) -> (Server, String) {
    let mut server = Server(command.stdout(Stdio::piped()).spawn().unwrap());
    let said = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let address = said.strip_prefix("listening on ").unwrap().to_string();
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    (server, address)
}

impl Cluster {
    fn start() -> Self {
        let mut cluster = Self::without_executors();
        (0..2).for_each(|_| drop(cluster.add_executor(command)));
        cluster
    }

    fn without_executors() -> Self {
        let folder = folder_with(&[]);
        let (scheduler, address) = serve(&mut command(folder.path(), &["scheduler", "--port", "0", "-q"]));
        write_table(folder.path());
        Self { address, executors: Vec::new(), scheduler: Some(scheduler), folder }
    }

    fn add_executor(&mut self, command: impl Fn(&Path, &[&str]) -> Command) -> String {
        let (own, arguments) = (folder_with(&[]), ["executor", "--scheduler", &self.address, "--threads", "1"]);
        let (executor, address) = serve(command(self.folder.path(), &arguments).env("TMPDIR", own.path()));
        self.executors.push((executor, own));
        address
    }

    fn key_path(&self) -> PathBuf {
        self.folder.path().join(".config/outliers/cluster.pem")
    }

    fn connect(&self, ctx: &SessionContext) -> Result<()> {
        use_cluster_with_key(ctx, &self.address, &ClusterKey::open(self.key_path())?)
    }

    fn flags(&self) -> [&str; 2] {
        ["--cluster", &self.address]
    }

    fn assert_unchanged(&self, queries: &[&str]) {
        queries.iter().for_each(|sql| assert_same_answer(self.folder.path(), "t.parquet", sql, &self.flags()));
    }

    fn arguments<'a>(&'a self, sql: &'a str) -> [&'a str; 7] {
        ["t.parquet", "--threads", "4", "--cluster", &self.address, "-c", sql]
    }
}

#[test]
fn rules_equal_one_machine_and_both_executors_work() {
    let cluster = Cluster::start();
    cluster.assert_unchanged(&RULES);
    cluster.assert_unchanged(&GROUPS);
    cluster.assert_unchanged(&[
        // Rounding gives both 0 and -0.
        "SELECT count(*), sum(id) FROM t WHERE is_outlier_iqr(y, by = tied)",
        "SELECT id, impute_outliers(y, with = 0) FROM t WHERE is_outlier_iqr(y) LIMIT 5",
        "SELECT count(*) FROM t WHERE is_outlier_iqr(log1p(x)) AND y > (SELECT mad(y) FROM t)",
        "SELECT count(*) FROM (SELECT * FROM t WHERE NOT is_outlier_iqr(x)) WHERE is_outlier_iqr(x)",
    ]);
    assert!(cluster.executors.iter().all(|(_, own)| has_files(own.path())));
}

#[test]
fn detectors_models_and_table_functions_equal_one_machine() {
    let cluster = Cluster::start();
    cluster.assert_unchanged(&DETECTORS);
    cluster.assert_unchanged(&TABLES);
    cluster.assert_unchanged(&[
        "SELECT count(*), sum(id) FROM t WHERE is_outlier(y, model = (SELECT fit_outliers(y, by = same) FROM t), by \
         = same)",
        "SELECT id FROM t ORDER BY outlier_score(y, model = (SELECT fit_outliers(y) FROM t)) DESC LIMIT 3",
        "SELECT id FROM t WHERE is_outlier(y, model = (SELECT fit_outliers(y) FROM t WHERE y < (SELECT max(y) \
         FROM t)))",
        "SELECT id FROM t WHERE is_outlier(y, model = (SELECT fit_outliers(y) FROM t)) LIMIT 3",
        "SELECT unnest([y, 2 * y]) AS u FROM t ORDER BY u LIMIT 2",
    ]);
}

#[test]
fn frames_and_series_run_on_the_executors_and_equal_one_machine() {
    let cluster = Cluster::start();
    let others = [
        // Rows with equal keys and values get their frames in the order of the file.
        "SELECT * FROM (SELECT id, zone, zscore(tied) OVER (PARTITION BY shop ORDER BY same ROWS 5 PRECEDING) AS z FROM t) \
         WHERE id % 97 = 0",
        "SELECT * FROM (SELECT id, mad(y) OVER (PARTITION BY zone ORDER BY id DESC RANGE 50 PRECEDING) AS a, outlier_score(x, \
         by = tied) AS b, cap_outliers(x) OVER (PARTITION BY tied ORDER BY id ROWS 20 PRECEDING) AS c FROM t) WHERE id % 97 = 0",
        "SELECT count(*), sum(id * run) FROM (SELECT id, episode(odd) OVER (PARTITION BY shop ORDER BY id) AS run FROM \
         (SELECT *, is_outlier_mad(x) OVER (PARTITION BY shop ORDER BY id ROWS 30 PRECEDING) AS odd FROM t))",
        "SELECT id FROM (SELECT id, zscore(y) OVER (PARTITION BY shop ORDER BY id ROWS 9 PRECEDING) AS z FROM t) \
         WHERE is_outlier_iqr(z, k = 1.2)",
        "SELECT sum(a), sum(b), sum(c), sum(d) FROM (SELECT episode(y > 0) OVER (PARTITION BY shop ORDER BY id) AS a, \
         episode(y > 0) OVER (PARTITION BY zone ORDER BY id) AS b, episode(y > 0) OVER (PARTITION BY tied ORDER BY id) AS c, \
         episode(y > 0) OVER (PARTITION BY id % 3 ORDER BY id) AS d FROM t WHERE id < 20000)",
        // DataFusion moves this sort below the fit.
        "SELECT id, mad(y) OVER (PARTITION BY shop ORDER BY id ROWS 9 PRECEDING) FROM t WHERE shop < 50 ORDER BY id DESC",
        "SELECT count(*), sum(id) FROM t WHERE shop < 50 AND is_outlier(x, time = id, by = shop, model = (SELECT \
         fit_outliers(x, time = id, by = shop) FROM t WHERE shop < 40))",
    ];
    for sql in ORDERED.iter().chain(&others) {
        cluster.assert_unchanged(&[sql]);
    }
    let session = Session::new().unwrap();
    session.add_table("t", cluster.folder.path().join("t.parquet")).unwrap();
    cluster.connect(session.context()).unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        for sql in ORDERED.iter().chain(&others) {
            let plan = session.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
            assert!(!plan.exists(|node| Ok(node.name() == "OutlierExec")).unwrap(), "the client fits {sql}");
        }
    });
}

#[test]
fn categories_survive_a_shuffle_that_merges_their_dictionaries() {
    let cluster = Cluster::start();
    let folder = cluster.folder.path();
    fs::create_dir(folder.join("parts")).unwrap();
    for file in 0..4 {
        let ids = Int64Array::from_iter_values(file * 10_000..(file + 1) * 10_000);
        let names = Vec::from_iter(ids.values().iter().map(|id| format!("{file}-{}", id % 100)));
        let names: DictionaryArray<Int8Type> = names.iter().map(String::as_str).collect();
        let columns = [("id", Arc::new(ids) as ArrayRef), ("name", Arc::new(names))];
        write_parquet(&folder.join(format!("parts/{file}.parquet")), &RecordBatch::try_from_iter(columns).unwrap());
    }
    for key in ["name", "id % 7"] {
        let sql =
            format!("SELECT *, mad(id * id) OVER (PARTITION BY {key} ORDER BY id ROWS 5 PRECEDING) AS spread FROM t");
        assert_same_answer(folder, "t=parts", &sql, &cluster.flags());
    }
}

#[test]
fn notices_and_errors_of_executors_read_as_on_one_machine() {
    let cluster = Cluster::start();
    let said =
        |sql| String::from_utf8(command(cluster.folder.path(), &cluster.arguments(sql)).output().unwrap().stderr);
    // The client stops reading after two rows. The first row of each shop has too few values in its frame.
    let sql =
        "SELECT id, zscore(y) OVER (PARTITION BY shop ORDER BY id ROWS 9 PRECEDING) AS z FROM t ORDER BY z LIMIT 2";
    let unscored = "Unscored, with too few values to learn from: 1000 of 300000 rows of y.\n";
    assert_eq!(said(sql).unwrap(), unscored);
    let alone = outliers(cluster.folder.path(), &["t.parquet", "-c", &sql.replace("ORDER BY z ", "")]);
    assert_eq!(String::from_utf8(alone.stderr).unwrap(), unscored);
    for sql in [
        "SELECT max(1 / (id - 250000)) FROM t",
        "SELECT zscore(1 / (id - 250000)) OVER (PARTITION BY shop ORDER BY id ROWS 9 PRECEDING) FROM t",
    ] {
        let said = said(sql).unwrap();
        assert!(said.ends_with("did not finish the query: Divide by zero error\n"), "{said}");
    }
}

#[test]
fn executors_need_only_one_group_in_memory() {
    let mut cluster = Cluster::without_executors();
    cluster.add_executor(|folder, arguments| command(folder, &[arguments, &["--memory-limit", "16M"]].concat()));
    cluster.assert_unchanged(&ORDERED[..2]);
    let sql = "SELECT count(*) FROM t WHERE is_outlier_series(y, time = id, by = same)";
    let said = complaint(cluster.folder.path(), &cluster.arguments(sql));
    assert!(said.contains("one group has 300000 rows"), "{said}");
}

#[test]
fn what_cannot_be_sent_runs_on_the_client() {
    let cluster = Cluster::start();
    printed(
        cluster.folder.path(),
        &["-c", "COPY (FROM (VALUES (1), (2), (3), (4), (100)) AS t(v)) TO 'small.parquet'"],
    );
    let count = "SELECT count(*) AS n FROM 'small.parquet' WHERE is_outlier_iqr(v)";
    for (sql, expected) in [
        (format!("{count} UNION ALL {count}"), "n\n1\n1\n"),
        ("SELECT max(m) AS m FROM (SELECT avg(v) FILTER (WHERE NOT is_outlier_iqr(v)) OVER () AS m FROM 'small.parquet')".into(), "m\n2.5\n"),
        (
            "SELECT last_value(null_outliers(v)) IGNORE NULLS OVER (ORDER BY v) AS l FROM 'small.parquet' ORDER BY v DESC LIMIT 1".into(),
            "l\n4\n",
        ),
    ] {
        assert_eq!(printed(cluster.folder.path(), &cluster.arguments(&sql)), expected, "{sql}");
    }
    cluster.assert_unchanged(&[
        "SELECT max(s) FROM (SELECT lof_score(x, y) AS s FROM t WHERE id < 3000)",
        "SELECT max(z) FROM (SELECT zscore(y) OVER (ORDER BY id ROWS 9 PRECEDING) AS z FROM t)",
        "SELECT count(*) FROM t WHERE shop NOT IN (SELECT id FROM t WHERE id < 500)",
        "SELECT count(*) FROM (VALUES (1), (77)) a(v) FULL JOIN t ON v < y",
        "SELECT count(*) FROM (SELECT shop, sum(y) AS s FROM t GROUP BY shop) WHERE is_outlier_iqr(s)",
        "SELECT count(*), sum(id) FROM t TABLESAMPLE (1 PERCENT) WHERE is_outlier_iqr(y)",
    ]);
    // The operators alternate, so each is nested in the next. The longer chains are too deep to be sent.
    for pairs in [11, 13, 15, 40] {
        let chain = " * 1.5 / 1.25".repeat(pairs);
        cluster.assert_unchanged(&[&format!("SELECT count(*) FROM t WHERE id < 500 AND is_outlier_iqr(y{chain})")]);
    }
}

#[test]
fn copy_writes_the_same_file_or_none() {
    let cluster = Cluster::start();
    let (folder, query) = (cluster.folder.path(), "SELECT id, cap_outliers(x) FROM t WHERE NOT is_outlier_mad(y)");
    printed(folder, &["t.parquet", "-c", &format!("COPY ({query}) TO 'one.csv'")]);
    printed(folder, &cluster.arguments(&format!("COPY ({query}) TO 'many.csv'")));
    let failing = "COPY (SELECT 1 / (id - 250000) FROM t) TO 'many.csv'";
    assert!(complaint(folder, &cluster.arguments(failing)).contains("did not finish the query"));
    assert!(fs::read(folder.join("one.csv")).unwrap() == fs::read(folder.join("many.csv")).unwrap());
    assert_eq!(names_in(folder), [".config", "many.csv", "one.csv", "t.parquet"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn notices_equal_those_of_one_machine() {
    let (cluster, session) = (Cluster::start(), Session::new().unwrap());
    let path = cluster.folder.path().join("notices.parquet");
    session.sql(&format!("{}; COPY t TO '{}'; DROP TABLE t", notices::TABLES, path.display())).await.unwrap();
    session.add_table("t", path).unwrap();
    cluster.connect(session.context()).unwrap();
    let heard = notices::listen(&session);
    for (sql, expected) in notices::CASES {
        session.sql(sql).await.unwrap().collect().await.unwrap();
        assert_eq!(std::mem::take(&mut *heard.lock().unwrap()), expected, "{sql}");
    }
}

/// Runs SQL cases with every table in files, since a table in memory never leaves the client.
struct OnFiles<'a> {
    ctx: SessionContext,
    folder: TempDir,
    queries_sent: &'a AtomicUsize,
}

impl OnFiles<'_> {
    async fn move_tables_to_files(&self) -> Result<()> {
        let tables = self.ctx.catalog("datafusion").unwrap().schema("public").unwrap();
        for name in tables.table_names() {
            let table = tables.table(&name).await?.unwrap();
            let Some(in_memory) = table.downcast_ref::<MemTable>() else { continue };
            let mut batches = Vec::new();
            for partition in &in_memory.batches {
                batches.extend(partition.read().await.iter().cloned());
            }
            let rows = concat_batches(&table.schema(), &batches)?;
            let (folder, half) = (tempfile::tempdir_in(&self.folder)?.keep(), rows.num_rows() / 2);
            for (file, part) in
                [("a.arrow", rows.slice(0, half)), ("b.arrow", rows.slice(half, rows.num_rows() - half))]
            {
                let mut writer = FileWriter::try_new(fs::File::create(folder.join(file))?, &table.schema())?;
                writer.write(&part).and_then(|()| writer.finish())?;
            }
            tables.deregister_table(&name)?;
            self.ctx.register_arrow(TableReference::bare(name), folder.to_str().unwrap(), Default::default()).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl AsyncDB for OnFiles<'_> {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let rows = self.ctx.sql(sql).await?;
        let plan = rows.create_physical_plan().await?;
        self.queries_sent
            .fetch_add(usize::from(plan.exists(|node| Ok(node.name() == "ClusterExec"))?), Ordering::Relaxed);
        let batches = collect(Arc::clone(&plan), Arc::new(rows.task_ctx())).await?;
        self.move_tables_to_files().await?;
        Ok(slt::output(&concat_batches(&batches.first().map_or(plan.schema(), RecordBatch::schema), &batches)?))
    }

    async fn shutdown(&mut self) {}
}

#[tokio::test(flavor = "multi_thread")]
async fn all_sql_cases_pass() {
    let (cluster, queries_sent) = (Cluster::start(), AtomicUsize::new(0));
    let connect = || async {
        let ctx = Layout { partitions: 2, ..PLAIN }.session();
        cluster.connect(&ctx)?;
        Ok(OnFiles { ctx, folder: tempfile::tempdir()?, queries_sent: &queries_sent })
    };
    let run =
        |file| async move { Runner::new(connect).run_file_async(file).await.err().map(|error| error.to_string()) };
    let outcomes: Vec<Option<String>> = stream::iter(slt::case_files()).map(run).buffer_unordered(6).collect().await;
    let failures: Vec<String> = outcomes.into_iter().flatten().collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(queries_sent.load(Ordering::Relaxed) > 200, "only {queries_sent:?} queries reached the cluster");
}

#[test]
fn with_an_executor_killed_the_answer_is_right_or_an_error() {
    let mut cluster = Cluster::start();
    let (folder, sql) = (cluster.folder.path(), DETECTORS[0]);
    let mut client = command(folder, &cluster.arguments(sql));
    let mut client = client.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (executor, own) = cluster.executors.pop().unwrap();
    wait_until("the executor got no work", || has_files(own.path()));
    assert!(client.try_wait().unwrap().is_none(), "the query ended too soon");
    drop(executor);
    wait_until("the query hangs", || client.try_wait().unwrap().is_some());
    let output = client.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        assert_eq!(String::from_utf8_lossy(&output.stdout), printed(folder, &["t.parquet", "-c", sql]));
    } else {
        assert!(output.stdout.is_empty() && said.contains("an executor stopped or cannot be reached"), "{said}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_port_lets_in_only_the_holders_of_the_key() {
    let mut cluster = Cluster::without_executors();
    let addresses = [cluster.add_executor(command), cluster.address.clone()];
    let other_path = cluster.folder.path().join("other.pem");
    ClusterKey::open_or_create(&other_path).unwrap();
    let [own, other] = [cluster.key_path(), other_path].map(|path| fs::read(path).unwrap());
    // A stranger can learn the certificate by connecting, so these clients trust it.
    let trusting = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&own)).domain_name("outliers-cluster");
    let holding = |pem: &[u8]| Some(trusting.clone().identity(Identity::from_pem(pem, pem)));
    for address in addresses {
        for (tls, is_member) in
            [(None, false), (Some(trusting.clone()), false), (holding(&other), false), (holding(&own), true)]
        {
            let endpoint = match tls {
                Some(tls) => Endpoint::from_shared(format!("https://{address}")).unwrap().tls_config(tls).unwrap(),
                None => Endpoint::from_shared(format!("http://{address}")).unwrap(),
            };
            // Neither server offers this call, so only a client that was let in hears so.
            let answer = FlightServiceClient::new(endpoint.connect_lazy())
                .get_schema(arrow_flight::FlightDescriptor::default())
                .await;
            assert_eq!(answer.unwrap_err().code() == tonic::Code::Unimplemented, is_member, "{address}");
        }
    }
    let with_key = |key| [&cluster.arguments("SELECT count(y) FROM t")[..], &["--cluster-key", key]].concat();
    assert!(complaint(cluster.folder.path(), &with_key("other.pem")).contains("has another key"));
    assert!(
        complaint(cluster.folder.path(), &with_key("none.pem")).contains("The scheduler makes it on its first start")
    );
    fs::set_permissions(cluster.folder.path().join("other.pem"), std::os::unix::fs::PermissionsExt::from_mode(0o644))
        .unwrap();
    assert!(complaint(cluster.folder.path(), &with_key("other.pem")).contains("chmod 600"));
}

#[test]
fn a_client_says_that_it_waits_for_an_executor_and_that_the_scheduler_is_gone() {
    let mut cluster = Cluster::without_executors();
    let sql = "SELECT count(y) AS n FROM t";
    let mut client = command(cluster.folder.path(), &cluster.arguments(sql));
    let mut client = client.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(client.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(said.starts_with("Waiting for an executor"), "{said}");
    cluster.add_executor(command);
    assert_eq!(client.wait_with_output().unwrap().stdout, b"n\n300000\n");

    let mut client = command(cluster.folder.path(), &cluster.arguments(DETECTORS[0]));
    let (client, results) = (client.stderr(Stdio::piped()).spawn().unwrap(), cluster.executors[0].1.path());
    let jobs = || results.read_dir().unwrap().flatten().map(|own| names_in(&own.path()).len()).sum::<usize>();
    let before = jobs();
    wait_until("the executor got no work", || jobs() > before);
    cluster.scheduler = None;
    let said = String::from_utf8(client.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.ends_with("the scheduler stopped or cannot be reached. Run the query again\n"), "{said}");
    assert!(
        complaint(cluster.folder.path(), &cluster.arguments(sql)).contains("cannot be reached: Connection refused")
    );
}

#[test]
#[ignore = "needs MinIO"]
fn executors_read_s3_with_their_own_credentials() {
    let (minio, mut cluster) = (Minio::start(), Cluster::without_executors());
    (0..2).for_each(|_| drop(cluster.add_executor(|folder, arguments| minio.command(folder, arguments))));
    let folder = cluster.folder.path();
    minio.put("t.parquet", &fs::read(folder.join("t.parquet")).unwrap());
    let clean = "FROM clean_outliers(t, columns = [x, y], action = 'cap', by = zone)";
    printed(folder, &["t.parquet", "-c", clean, "-o", "one.csv"]);
    let arguments =
        ["s3://data/t.parquet", "--cluster", &cluster.address, "-q", "-c", clean, "-o", "s3://data/many.csv"];
    assert!(minio.command(folder, &arguments).status().unwrap().success());
    assert!(minio.request("GET", "data/many.csv", None).unwrap() == fs::read(folder.join("one.csv")).unwrap());
    assert!(cluster.executors.iter().all(|(_, own)| has_files(own.path())));
}
