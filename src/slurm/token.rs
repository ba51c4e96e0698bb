//! A running job's token, kept in its SystemComment as `stagger:v1:{JSON}`.
//!
//! Slurm saves it with the job, so slots outlive a restart, and the launcher reads it to follow
//! them. Other plugins write to the same field: only the token itself is ever touched.

use std::ops::Range;

use crate::message::Token;

const MARK: &str = "stagger:v1:";

pub fn find(comment: &str) -> Option<Token> {
    serde_json::from_str(&comment[span(comment, MARK)?][MARK.len()..]).ok()
}

pub fn text(token: &Token) -> String {
    let json = serde_json::to_string(token).expect("a token has no map with odd keys");
    // A token may quote a user's words, and a mark among them would cut it short.
    format!("{MARK}{}", json.replace("stagger:", r"stagger\u003a"))
}

/// Where `mark` and the JSON object after it are. No object reaches past the next mark, so that a
/// comment full of marks takes linear time.
pub(super) fn span(comment: &str, mark: &str) -> Option<Range<usize>> {
    let starts = comment.match_indices(mark).map(|found| found.0);
    starts.zip(comment.split(mark).skip(1)).find_map(|(start, json)| {
        let mut values =
            serde_json::Deserializer::from_str(json).into_iter::<serde::de::IgnoredAny>();
        values.next().filter(|_| json.starts_with('{'))?.ok()?;
        Some(start..start + mark.len() + values.byte_offset())
    })
}

pub fn is_in(comment: &str) -> bool {
    span(comment, MARK).is_some()
}

/// A comment with its token replaced by `text`, or removed.
pub fn replace(comment: &str, text: Option<&str>) -> String {
    splice(comment, MARK, text)
}

/// The same for the object after any mark.
pub(super) fn splice(comment: &str, mark: &str, text: Option<&str>) -> String {
    match (span(comment, mark), text) {
        (Some(at), Some(text)) => [&comment[..at.start], text, &comment[at.end..]].concat(),
        (Some(at), None) => {
            let (before, after) = (&comment[..at.start], &comment[at.end..]);
            let after = after.strip_prefix(' ').filter(|_| before.is_empty()).unwrap_or(after);
            [before.strip_suffix(' ').unwrap_or(before), after].concat()
        }
        (None, Some(text)) if comment.is_empty() => text.to_owned(),
        (None, Some(text)) => format!("{comment} {text}"),
        (None, None) => comment.to_owned(),
    }
}
