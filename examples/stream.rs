//! Scoring batches as they arrive, with a stored model and no session: `cargo run --example stream`.

use std::sync::{Arc, mpsc};

use datafusion::arrow::array::{ArrayRef, Float64Array, RecordBatch};
use datafusion::error::Result;
use datafusion_outliers::{Model, Options};

fn rides(miles: Vec<f64>, fares: Vec<f64>) -> Result<RecordBatch> {
    let column = |values| Arc::new(Float64Array::from(values)) as ArrayRef;
    Ok(RecordBatch::try_from_iter([("miles", column(miles)), ("fare", column(fares))])?)
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("rides.model");

    // Once, on the past.
    let miles: Vec<f64> = (0..1000).map(|ride| f64::from(ride % 97) / 10.0).collect();
    let fares = miles.iter().zip(0..).map(|(miles, ride)| 3.0 + 2.5 * miles + f64::from(ride % 7) / 5.0).collect();
    Model::fit([rides(miles, fares)?], &["miles", "fare"], Options::new())?.save(&path)?;

    // In the service.
    let model = Model::load(&path)?;
    let (sender, arrivals) = mpsc::channel();
    std::thread::spawn(move || {
        let batches = [rides(vec![2.0, 8.0], vec![8.5, 23.5]), rides(vec![4.5, 5.0], vec![25.0, 16.0])];
        batches.into_iter().try_for_each(|batch| sender.send(batch).ok())
    });
    for (number, batch) in arrivals.into_iter().enumerate() {
        for (row, reason) in model.reasons(&batch?)?.iter().enumerate() {
            println!("batch {number}, row {row}: {}", reason.unwrap_or("ordinary"));
        }
    }
    Ok(())
}
