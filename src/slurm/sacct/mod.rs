//! The output of `sacct --parsable2`, as people really save it.

mod cells;
mod header;

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashSet;

use self::cells::Row;
use self::header::Header;
use crate::base::files::{self, Lines};
use crate::base::input::{Doubts, InputError, Origin, quoted};

const MAX_TITLE_LINES: usize = 20;
const MAX_RUNS: usize = 2_000_000;
/// The lines that one row may take.
const MAX_ROW_LINES: usize = 100;
/// The lines that are named for each cause.
const NAMED_LINES: usize = 10;
/// How long a job may outlast its limit: Slurm kills it a little late, and clocks change in spring.
const GRACE_S: f64 = 7200.0;
/// A job with no limit and no end is believed for this long, or as long as another job ran.
const LONGEST_OPEN_S: f64 = 30.0 * 86_400.0;

/// One run of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: String,
    pub name: String,
    pub model: Option<String>,
    pub nodes: String,
    pub eligible_s: f64,
    pub start_s: f64,
    /// `None` if it was still running.
    pub end_s: Option<f64>,
    pub limit_s: Option<f64>,
}

/// The rows that are not runs, by cause.
#[derive(Debug, Default, serde::Serialize)]
pub struct Skipped(pub BTreeMap<&'static str, Rows>);

#[derive(Debug, Default, serde::Serialize)]
pub struct Rows {
    pub count: usize,
    /// The first few, each with what is wrong with it.
    pub lines: Vec<(usize, String)>,
}

pub const UNREADABLE: &str = "cannot be read";

impl Skipped {
    pub fn add(&mut self, cause: &'static str, line: usize, detail: String) {
        let rows = self.0.entry(cause).or_default();
        rows.count += 1;
        if rows.lines.len() < NAMED_LINES {
            rows.lines.push((line, detail));
        }
    }
}

/// A row that the next line may continue.
struct Pending {
    line: usize,
    /// The lines that were joined to it.
    more: Vec<usize>,
    text: String,
    row: Result<Row, String>,
}

#[derive(Default)]
struct Export {
    runs: Vec<(usize, Run)>,
    /// The lines of the runs whose End is unknown, even if their Elapsed gave them an `end_s`.
    open: FxHashSet<usize>,
    skipped: Skipped,
    doubts: Doubts,
}

/// Each run comes with its line. What is doubted in a run is logged.
pub fn read(
    path: &Path,
    delimiter: Option<&str>,
) -> Result<(Vec<(usize, Run)>, Skipped), InputError> {
    let mut lines = Lines::new(files::open(path)?, path);
    let (mut header, mut pending) = (first_header(&mut lines, delimiter)?, None::<Pending>);
    let mut export = Export::default();
    while let Some(text) = lines.next_line()? {
        if export.runs.len() >= MAX_RUNS {
            return Err(lines.origin().error(format!("more than {MAX_RUNS} jobs")));
        }
        let row = header.row(&text);
        if row.is_err() {
            // Exports of several weeks are often joined, each with its header.
            if let Some(found) = Header::find(&text, delimiter) {
                header = found.map_err(|cause| lines.origin().error(cause))?;
                export.add(pending.take(), path);
                continue;
            }
            if let Some(above) = &mut pending
                && lines.number - above.line < MAX_ROW_LINES
                && header.continues(&above.text, &text)
            {
                if above.row.is_ok() {
                    let doubt = lines.origin().error(format!("{} is no row", quoted(&text)));
                    export.doubts.add(doubt, "it is read as the rest of the text above it");
                }
                above.more.push(lines.number);
                above.text = format!("{} {text}", above.text);
                above.row = header.row(&above.text);
                continue;
            } else if !text.contains(char::is_alphanumeric) {
                continue;
            }
        }
        export.add(pending.replace(Pending { line: lines.number, more: vec![], text, row }), path);
    }
    export.add(pending, path);
    export.drop_stale_runs(path);
    export.doubts.warn();
    Ok((export.runs, export.skipped))
}

fn first_header(lines: &mut Lines, delimiter: Option<&str>) -> Result<Header, InputError> {
    let mut missing = Origin { line: None, ..lines.origin() }.error(
        "no header line with JobID and NodeList; export with sacct --parsable2, and without --noheader",
    );
    while lines.number < MAX_TITLE_LINES
        && let Some(text) = lines.next_line()?
    {
        if let Some(found) = Header::find(&text, delimiter) {
            return found.map_err(|cause| lines.origin().error(cause));
        } else if Header::find(&text, None).is_some() {
            missing = lines.origin().error("--delimiter is not what parts these columns");
        } else if Header::find(&text, Some(" ")).is_some() {
            let cause = "these columns are padded and cut short; export with sacct --parsable2";
            missing = lines.origin().error(cause);
        }
    }
    Err(missing)
}

impl Export {
    fn add(&mut self, pending: Option<Pending>, path: &Path) {
        let Some(Pending { line, more, row, .. }) = pending else { return };
        match row {
            Ok(Row::Run { run, open, doubts }) => {
                for cells::Doubt { what, outcome } in doubts {
                    let doubt = format!("job {}: {what}", quoted(&run.id));
                    self.doubts.add(Origin::line(path, line).error(doubt), outcome);
                }
                self.open.extend(open.then_some(line));
                self.runs.push((line, run));
            }
            Ok(Row::Step) => self.skipped.add("are steps of a job", line, String::new()),
            Ok(Row::NeverRan) => self.skipped.add("never ran", line, String::new()),
            Err(why) => {
                // Joining them made no row, so each may be a damaged row of its own.
                for line in [line].into_iter().chain(more) {
                    self.skipped.add(UNREADABLE, line, why.clone());
                }
            }
        }
    }

    /// A run with no End was either running when the export was made, or Slurm's accounting missed
    /// its end. One of those that started years ago would outweigh all the rest.
    fn drop_stale_runs(&mut self, path: &Path) {
        let Self { runs, open, skipped, doubts } = self;
        let identity = |run: &Run| (run.id.clone(), run.start_s.to_bits());
        let open_runs: FxHashSet<_> =
            runs.iter().filter(|run| open.contains(&run.0)).map(|run| identity(&run.1)).collect();
        let (mut last_s, mut longest_s, mut closed) = (0.0, LONGEST_OPEN_S, FxHashSet::default());
        for (line, run) in runs.iter() {
            let end_s = run.end_s.filter(|_| !open.contains(line));
            last_s = end_s.unwrap_or(run.start_s).max(last_s);
            if let Some(end_s) = end_s {
                longest_s = longest_s.max(end_s - run.start_s);
                closed.extend(Some(identity(run)).filter(|run| open_runs.contains(run)));
            }
        }
        runs.retain(|&(line, ref run)| {
            let run_s = run.end_s.unwrap_or(last_s) - run.start_s;
            let span = || {
                format!("job {} would have run for {:.0} hours", quoted(&run.id), run_s / 3600.0)
            };
            if !open.contains(&line) {
                if run.limit_s.is_some_and(|limit_s| run_s > limit_s + GRACE_S) {
                    let doubt = span() + ", far past its limit, as if suspended or closed late";
                    doubts.add(Origin::line(path, line).error(doubt), "all that time counts");
                }
                return true;
            } else if closed.contains(&identity(run)) {
                // A later export has its end.
                skipped.add("repeat another row", line, String::new());
                return false;
            } else if run_s <= run.limit_s.unwrap_or(longest_s) + GRACE_S {
                return true;
            }
            let doubt = span() + ", with no End";
            doubts.add(Origin::line(path, line).error(&doubt), "it is left out as a runaway job");
            skipped.add("are runaway jobs", line, doubt);
            false
        });
    }
}
