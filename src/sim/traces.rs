//! Public job traces: Philly, ITP, Muri and Pollux. None has traffic, so models come from a mix.

use std::path::Path;
use std::sync::Arc;

use super::scenario::{Job, Wants};
use super::workload;
use crate::base::input::{InputError, quoted};
use crate::base::table::Table;
use crate::config::Cluster;
use crate::profile::Model;

const MAX_JOBS: usize = 2_000_000;
/// Pollux's workloads give no run times. These GPU-hours are assumed.
const APPLICATIONS: [(&str, f64); 6] = [
    ("cifar10", 0.5),
    ("ncf", 0.5),
    ("bert", 3.0),
    ("deepspeech2", 3.0),
    ("yolov3", 30.0),
    ("imagenet", 300.0),
];

pub struct Trace {
    /// In order of arrival.
    pub jobs: Vec<Job>,
    /// Those that want no GPU, take no time, or are larger than the cluster.
    pub left_out: usize,
}

/// A job lasts as long as the trace says if the network does not slow it.
pub fn load(
    path: &Path,
    cluster: &Cluster,
    mix: &[Arc<Model>],
    seed: u64,
) -> Result<Trace, InputError> {
    const GPUS: &[&str] = &["num_gpu", "num_gpus", "num_replicas"];
    const ARRIVAL: &[&str] = &["submit_time", "submission_time", "timestamp", "time"];
    let mut table = Table::open(path, &[GPUS, ARRIVAL, &["duration", "application"]])?;
    let [gpus, arrival] =
        [GPUS, ARRIVAL].map(|names| table.column(names).expect("the header has it"));
    let (duration, application) = (table.column(&["duration"]), table.column(&["application"]));
    let (name, model) =
        (table.column(&["job_id", "name"]), table.column(&["model_name", "application"]));
    // Muri counts in milliseconds.
    let unit_s = if table.column(&["iteration_time"]).is_some() { 0.001 } else { 1.0 };

    let (config, node_gpus) = (&cluster.config, cluster.config.placement.node_gpus.get());
    let (mut rows, mut left_out) = (Vec::new(), 0);
    while let Some(row) = table.next_row()? {
        let count = row.number(gpus)?;
        let run_s = match (duration, application.map(|column| row.text(column))) {
            (Some(column), _) => row.number(column)? * unit_s,
            (None, text) => {
                let known = APPLICATIONS
                    .iter()
                    .find(|entry| text.is_some_and(|text| entry.0.eq_ignore_ascii_case(text)));
                let unknown = || {
                    row.origin()
                        .error(format!("unknown application {}", quoted(text.unwrap_or_default())))
                };
                known.ok_or_else(unknown)?.1 * 3600.0 / count
            }
        };
        if rows.len() == MAX_JOBS || run_s > 1e9 && count >= 1.0 {
            return Err(row
                .origin()
                .error(format!("at most {MAX_JOBS} jobs, of up to 1e9 seconds each")));
        } else if count < 1.0
            || run_s == 0.0
            || count > cluster.fabric.tree.node_count() as f64 * f64::from(node_gpus)
        {
            left_out += 1;
            continue;
        }
        let name = name
            .map_or_else(|| format!("job{}", rows.len() + 1), |column| row.text(column).to_owned());
        let model =
            model.map(|column| row.text(column)).filter(|name| config.models.get(name).is_some());
        let model = model.and_then(|name| config.model(name).ok());
        let arrival_s = match row.number(arrival) {
            Ok(time) if time < crate::base::time::MAX_UNIX_S => time * unit_s,
            _ => row.time_s(arrival)?,
        };
        // Until it has a model, its iterations are seconds.
        rows.push(Job {
            origin: row.origin(),
            arrival_s,
            ..Job::new(name, model, Wants::Gpus(count as u32), run_s)
        });
    }
    rows.sort_by(|a, b| a.arrival_s.total_cmp(&b.arrival_s));
    workload::deal(rows.iter_mut().filter(|job| job.model.is_none()), cluster, mix, seed);
    let (first_s, gbps) =
        (rows.first().map_or(0.0, |job| job.arrival_s), workload::node_gbps(cluster));
    for job in &mut rows {
        let (Some(model), Wants::Gpus(gpus)) = (&job.model, &job.wants) else { continue };
        let period_ms = model.profile(gpus.div_ceil(node_gpus) as usize, gbps).period_ms;
        (job.arrival_s, job.iterations) =
            (job.arrival_s - first_s, (job.iterations * 1000.0 / period_ms).ceil());
    }
    Ok(Trace { jobs: rows, left_out })
}
