//! What a job says about itself, as `stagger:report1:{JSON}` in its Comment or its Extra.
//!
//! The job's owner writes it, so it is bounded here and believed only about that job.

use super::{tag, token};
use crate::message::{Report, ReportNote, Times};
use crate::profile::Measured;

const MARK: &str = "stagger:report1:";

/// `Err` for one that is there but out of bounds.
pub fn find(field: &str) -> Option<Result<Report, ReportNote>> {
    if field.len() > tag::MAX_COMMENT_BYTES {
        return field.contains(MARK).then_some(Err(ReportNote::TooLong));
    }
    let text = &field[token::span(field, MARK)?][MARK.len()..];
    let sound = |report: &Report| {
        report.profile.as_ref().is_none_or(Measured::is_sound)
            && report.times.as_deref().is_none_or(Times::is_sound)
    };
    Some(serde_json::from_str(text).ok().filter(sound).ok_or(ReportNote::OutOfBounds))
}

/// That of the first field that has one, unless it is a relative's, from which the job got the field.
pub(crate) fn of_job(job: u32, fields: &[&str]) -> Option<Result<Report, ReportNote>> {
    let found = fields.iter().find_map(|field| find(field));
    found.filter(|found| found.as_ref().map_or(true, |report| report.job == job))
}

/// A field with a report in it, if the field holds nothing but stagger's own words.
pub fn written_into(report: &Report, field: &str) -> Option<String> {
    let mut rest = field.to_owned();
    token::span(field, MARK).inspect(|at| rest.replace_range(at.clone(), ""));
    let text = format!("{} {MARK}{}", rest.trim(), serde_json::to_string(report).ok()?);
    let fits = text.len() <= tag::MAX_COMMENT_BYTES;
    // A long tag and eight bursts can leave no room, and the plan needs the profile more.
    if !fits && report.times.is_some() {
        return written_into(&Report { times: None, ..report.clone() }, field);
    }
    (tag::is_all_ours(&rest) && fits).then(|| text.trim().to_owned())
}
