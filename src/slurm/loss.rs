//! A job's measured loss, kept in its SystemComment as `stagger:loss1:{JSON}`. It stays when the
//! job ends, for as long as Slurm keeps the job.

use serde::{Deserialize, Serialize};

use super::token;
use crate::message::Loss;

const MARK: &str = "stagger:loss1:";

/// The job is named, since a relative may inherit the comment.
#[derive(Deserialize, Serialize)]
struct Note<L> {
    job: u32,
    loss: L,
}

pub fn find(comment: &str, job: u32) -> Option<Loss> {
    let note: Note<Loss> =
        serde_json::from_str(&comment[token::span(comment, MARK)?][MARK.len()..]).ok()?;
    (job == note.job).then_some(note.loss)
}

pub(crate) fn text(job: u32, loss: &Loss) -> String {
    format!("{MARK}{}", serde_json::to_string(&Note { job, loss }).expect("it has no map"))
}

pub(crate) fn replace(comment: &str, text: Option<&str>) -> String {
    token::splice(comment, MARK, text)
}
