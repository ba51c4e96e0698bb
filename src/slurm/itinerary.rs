//! A job's itinerary, kept in its SystemComment as `stagger:itinerary1:{JSON}`, which Slurm saves
//! with the job and keeps through a requeue.

use super::token;
use crate::message::Itinerary;

const MARK: &str = "stagger:itinerary1:";

/// It is empty if the job has none.
pub fn find(comment: &str) -> Itinerary {
    let json = token::span(comment, MARK).map(|at| &comment[at][MARK.len()..]);
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// An empty one is left out.
pub fn replace(comment: &str, itinerary: &Itinerary) -> String {
    let json = || serde_json::to_string(itinerary).expect("it has no map with odd keys");
    let text = (!itinerary.is_empty()).then(|| format!("{MARK}{}", json()));
    token::splice(comment, MARK, text.as_deref())
}
