//! `s3://` and `http://` paths, against a real server.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use tempfile::TempDir;

use crate::binary::{complaint, folder_with, printed};
use crate::large::write_table;
use crate::minio::{KEY, Minio, SECRET};

const FARES: &[u8] = b"fare,zone\n1,a\n2,a\n3,b\n4,b\n100,c\n";

struct Setting {
    minio: Arc<Minio>,
    folder: TempDir,
}

fn outcome(mut command: Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let [out, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!said.contains(SECRET) && !said.contains(KEY) && !said.contains("internal error"), "{said}");
    if output.status.success() { Ok(out) } else { Err(said) }
}

impl Setting {
    fn new() -> Self {
        let (minio, folder) = (Minio::start(), folder_with(&[("fares.csv", FARES)]));
        minio.put("fares.csv", FARES);
        Self { minio, folder }
    }

    /// Also has the large table, as `t.parquet` in the folder and in the bucket. Returns its size too.
    fn with_table() -> (Self, u64) {
        let setting = Self::new();
        write_table(setting.folder.path());
        let bytes = fs::read(setting.folder.path().join("t.parquet")).unwrap();
        setting.minio.put("t.parquet", &bytes);
        (setting, bytes.len() as u64)
    }

    fn command(&self, sql: &str) -> Command {
        self.minio.command(self.folder.path(), &["-c", sql])
    }

    #[track_caller]
    fn printed(&self, sql: &str) -> String {
        outcome(self.command(sql)).unwrap()
    }

    #[track_caller]
    fn assert_fails(&self, sql: &str, cause: &str) {
        let said = outcome(self.command(sql)).unwrap_err();
        assert!(said.contains(cause), "{sql}: {said}");
    }

    fn has_pending_uploads(&self) -> bool {
        let uploads = self.minio.request("GET", "data?prefix=out.csv&uploads=", None).unwrap();
        String::from_utf8(uploads).unwrap().contains("<UploadId>")
    }
}

#[test]
fn a_url_with_credentials_is_refused_without_being_repeated() {
    let folder = folder_with(&[]);
    for url in [
        "s3://me:hush/hush@data/t.csv",
        "http://me:hush@127.0.0.1:1/t.csv",
        "http://127.0.0.1:1/t.csv?sig=hush",
        "s3://data/t.csv?sig=hush",
    ] {
        for sql in [format!("FROM '{url}'"), format!("FROM read_csv('{url}')"), format!("COPY (SELECT 1) TO '{url}'")] {
            let said = complaint(folder.path(), &["-c", &sql]);
            assert!(said.contains("environment variables") && !said.contains("hush"), "{said}");
        }
    }
    assert!(complaint(folder.path(), &["-c", "FROM 'ftp://127.0.0.1/t.csv'"]).contains("ftp:// is not supported"));
    assert!(
        complaint(folder.path(), &["-c", "COPY (SELECT 1) TO 'http://127.0.0.1:1/t.csv'"]).contains("can only be read")
    );
}

#[test]
#[ignore = "needs MinIO"]
fn every_format_a_model_and_a_report_go_there_and_back() {
    let s3 = Setting::new();
    for name in ["a.parquet", "a b+c=%20é@1.parquet", "a.csv.gz", "a.ndjson", "a.arrow", "a.xlsx"] {
        let sql = format!("COPY (FROM 's3://data/fares.csv') TO 's3://data/x/{name}'; FROM 's3://data/x/{name}'");
        assert_eq!(s3.printed(&sql).as_bytes(), FARES, "{name}");
    }
    let score = "COPY (FROM fit_outliers('s3://data/fares.csv', method = 'iqr')) TO 's3://data/model.parquet'; \
                 SELECT is_outlier(8, model = (SELECT model FROM 's3://data/model.parquet')) AS odd";
    assert_eq!(s3.printed(score), "odd\ntrue\n");
    let run = |arguments: &[&str]| outcome(s3.minio.command(s3.folder.path(), arguments)).unwrap();
    run(&["s3://data/fares.csv", "-c", "SELECT sum(fare) AS s FROM fares", "-o", "s3://data/sum.csv"]);
    assert_eq!(s3.minio.request("GET", "data/sum.csv", None).unwrap(), b"s\n110\n");
    run(&["report", "s3://data/x/a.parquet", "-o", "s3://data/report.html"]);
    let page = String::from_utf8(s3.minio.request("GET", "data/report.html", None).unwrap()).unwrap();
    let plan = s3.printed("EXPLAIN FROM 's3://data/x/a.parquet'");
    assert!(
        page.contains("s3://data/x/a.parquet")
            && [page, plan].iter().all(|text| !text.contains(SECRET) && !text.contains(KEY))
    );
}

#[test]
#[ignore = "needs MinIO"]
fn folders_and_patterns_take_several_pages_of_a_listing() {
    let s3 = Setting::new();
    s3.printed("COPY (SELECT value AS x, value AS k FROM range(1100)) TO 's3://data/many' PARTITIONED BY (k)");
    s3.minio.put("many/_temporary/k%3D1/a.parquet", b"unfinished");
    let sum = |path: &str| s3.printed(&format!("SELECT count(*) AS n, sum(x + k) AS s FROM 's3://data/{path}'"));
    assert_eq!(sum("many"), "n,s\n1100,1208900\n");
    assert_eq!(sum("many/k=1?/*.parquet"), "n,s\n10,290\n");
    assert_eq!(s3.printed("SELECT x FROM 's3://data/many/' LIMIT 3"), "x\n0\n1\n2\n");
    s3.assert_fails("FROM 's3://data/man'", "no file is there");
    s3.assert_fails("FROM 's3://nothing/t.csv'", "NoSuchBucket");
    s3.minio.put("many/_delta_log/0.json", b"{}");
    s3.assert_fails("FROM 's3://data/many/k=1'", "is a Delta table");
}

#[test]
#[ignore = "needs MinIO"]
fn a_folder_is_replaced_or_appended_to_as_a_local_one_is() {
    let s3 = Setting::new();
    let copy = |rows: &str, mode: &str| {
        format!("COPY (FROM (VALUES {rows}) t(x, k)) TO 's3://data/out' PARTITIONED BY (k){mode}; FROM 's3://data/out'")
    };
    assert_eq!(s3.printed(&copy("(1, 'a'), (2, 'b')", "")), "x,k\n1,a\n2,b\n");
    s3.assert_fails(&copy("(3, 'a')", ""), "that would remove k=b");
    assert_eq!(s3.printed(&copy("(3, 'a')", " OPTIONS (mode 'append')")), "x,k\n1,a\n3,a\n2,b\n");
    s3.assert_fails(&copy("('text', 'a')", " OPTIONS (mode 'append')"), "do not go with those that stay");
    assert_eq!(s3.printed(&copy("(4, 'a')", " OPTIONS (mode 'replace_partitions')")), "x,k\n4,a\n2,b\n");

    s3.minio.put("out/_outliers_incomplete", b"");
    s3.assert_fails("FROM 's3://data/out'", "was interrupted");
    s3.assert_fails(&copy("(5, 'c')", " OPTIONS (mode 'append')"), "was interrupted");
    assert_eq!(s3.printed(&copy("(5, 'c')", " OPTIONS (mode 'replace_all')")), "x,k\n5,c\n");
    s3.minio.put("out/k%3Dc/_outliers_incomplete", b"");
    assert_eq!(s3.printed(&copy("(6, 'c')", " OPTIONS (mode 'replace_all')")), "x,k\n6,c\n");
    s3.assert_fails("COPY (SELECT 1 AS x) TO 's3://data/fares.csv/'", "it is a file, not a folder");
    s3.assert_fails("COPY (SELECT 1 AS x) TO 's3://data/'", "it holds ");
}

#[test]
#[ignore = "needs MinIO"]
fn wrong_credentials_are_refused_and_a_public_bucket_needs_none() {
    let s3 = Setting::new();
    let count = |url: &str| s3.command(&format!("SELECT count(*) AS n FROM '{url}'"));
    let (mut wrong, mut anonymous) =
        (count("s3://data/fares.csv"), [count("s3://data/fares.csv"), count("s3://data/fares.csv")]);
    wrong.env("AWS_SECRET_ACCESS_KEY", "another");
    let said = outcome(wrong).unwrap_err();
    assert!(said.contains("SignatureDoesNotMatch") && !said.contains('<'), "{said}");
    for command in &mut anonymous {
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    }
    let [before, after] = anonymous;
    assert!(outcome(before).unwrap_err().contains("has no credentials"));
    let policy = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*",
                     "Action": "s3:GetObject", "Resource": "arn:aws:s3:::data/*"}]}"#;
    s3.minio.request("PUT", "data?policy=", Some(policy.as_bytes())).unwrap();
    s3.printed("COPY (FROM 'fares.csv') TO 's3://data/fares.parquet'");
    let on_the_web = ["csv", "parquet"].map(|kind| count(&format!("{}/data/fares.{kind}", s3.minio.endpoint)));
    on_the_web.into_iter().chain([after]).for_each(|command| assert_eq!(outcome(command).unwrap(), "n\n5\n"));
}

#[test]
#[ignore = "needs MinIO"]
fn a_fit_downloads_only_its_own_columns_and_nothing_twice() {
    let (s3, size) = Setting::with_table();
    // The column `y` is over a quarter of the file.
    for (query, most) in
        [("SELECT iqr(y) AS spread FROM", size * 2 / 5), ("SELECT *, is_outlier_mad(y) AS odd FROM", size + 100_000)]
    {
        s3.minio.take_traffic();
        let remote = s3.printed(&format!("SET outliers.lowering = 'rescan'; {query} 's3://data/t.parquet'"));
        assert!(remote == printed(s3.folder.path(), &["-c", &format!("{query} 't.parquet'")]));
        let traffic = s3.minio.take_traffic();
        assert!((size / 4..most).contains(&traffic), "{query}: {traffic} of {size}");
    }
}

#[test]
#[ignore = "needs MinIO"]
fn a_row_group_far_beyond_the_memory_limit_is_refused_there_as_on_disk() {
    let (s3, _) = Setting::with_table();
    let texts = StringArray::from_iter_values((0..210).map(|row| format!("{row}{}", "x".repeat(1 << 20))));
    let path = s3.folder.path().join("long.parquet");
    let rows = RecordBatch::try_from_iter([("text", Arc::new(texts) as ArrayRef)]).unwrap();
    let mut writer = ArrowWriter::try_new(fs::File::create(&path).unwrap(), rows.schema(), None).unwrap();
    writer.write(&rows).and_then(|()| writer.close()).unwrap();
    s3.minio.put("long.parquet", &fs::read(path).unwrap());
    for table in ["long.parquet", "s3://data/long.parquet"] {
        let mut query = s3.command(&format!("SELECT max(length(text)) FROM '{table}'"));
        query.args(["--memory-limit", "8M"]);
        let said = outcome(query).unwrap_err();
        assert!(said.contains("one row group has 210"), "{said}");
    }
}

#[test]
#[ignore = "needs MinIO"]
fn an_object_that_changes_between_passes_is_an_error() {
    let (s3, size) = Setting::with_table();
    let (minio, mut other) = (Arc::clone(&s3.minio), fs::read(s3.folder.path().join("t.parquet")).unwrap());
    other[100] ^= 1;
    s3.minio.after_traffic(size / 2, move || minio.put("t.parquet", &other));
    let mut query = s3.command("SELECT count(*), sum(id) FROM 's3://data/t.parquet' WHERE is_outlier_mad(y)");
    query.args(["--memory-limit", "2M"]);
    let said = outcome(query).unwrap_err();
    assert!(said.contains("cannot read s3://data/t.parquet: it changed while it was read"), "{said}");
}

#[test]
#[ignore = "needs MinIO"]
fn a_server_that_dies_is_an_error_and_the_old_output_stays() {
    let (s3, _) = Setting::with_table();
    s3.minio.put("out.csv", FARES);
    s3.printed("COPY (FROM 'fares.csv') TO 's3://data/out/'");
    for sql in [
        "COPY (FROM 's3://data/t.parquet') TO 'fares.csv'",
        "COPY (FROM 't.parquet') TO 's3://data/out.csv'",
        "COPY (FROM 't.parquet') TO 's3://data/out/'",
    ] {
        let minio = Arc::clone(&s3.minio);
        s3.minio.after_traffic(1 << 20, move || minio.kill());
        s3.assert_fails(sql, "the server cannot be reached or stopped answering");
        s3.minio.resume();
    }
    for path in ["fares.csv", "s3://data/out.csv", "s3://data/out"] {
        assert_eq!(s3.printed(&format!("FROM '{path}'")).as_bytes(), FARES, "{path}");
    }
}

#[test]
#[ignore = "needs MinIO"]
fn an_interrupted_upload_is_aborted() {
    let s3 = Arc::new(Setting::with_table().0);
    let (sender, receiver) = std::sync::mpsc::channel::<u32>();
    let watcher = Arc::clone(&s3);
    s3.minio.after_traffic(1 << 20, move || {
        assert!(watcher.has_pending_uploads());
        Command::new("kill").args(["-INT", &receiver.recv().unwrap().to_string()]).status().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(300));
    });
    let client = s3.command("COPY (FROM 't.parquet') TO 's3://data/out.csv'").stderr(Stdio::piped()).spawn().unwrap();
    sender.send(client.id()).unwrap();
    assert_eq!(client.wait_with_output().unwrap().stderr, b"Cancelled.\n");
    assert!(!s3.has_pending_uploads() && s3.minio.request("GET", "data/out.csv", None).is_none());
}
