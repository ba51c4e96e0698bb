//! The user's words in a job's comment: the tag `model:NAME` with its settings, and [`WISHES`].

use crate::profile::is_setting;

/// Slurm's own limit on a comment at submission; `scontrol update` can exceed it.
pub(super) const MAX_COMMENT_BYTES: usize = 1024;
const SPREAD: &str = "stagger:spread";
const MOVABLE: &str = "stagger:movable";
const NO_WAIT: &str = "stagger:nowait";
const WISHES: [&str; 3] = [SPREAD, MOVABLE, NO_WAIT];

/// The model that a comment names, in lower case. The first tag counts.
pub fn model(comment: &str) -> Option<String> {
    words(&ours(comment)?).find_map(name).map(str::to_ascii_lowercase)
}

/// The same with the settings that follow it, as `NAME,KEY=VALUE`. After a comma any key is taken
/// for one, so that a misspelt one gets a message.
pub fn with_settings(comment: &str) -> Option<String> {
    let text = ours(comment)?.to_ascii_lowercase();
    let joined = |run| words(run).zip([false].into_iter().chain(std::iter::repeat(true)));
    let runs = text.split(|c: char| c.is_whitespace() || c == ';');
    let mut rest = runs.flat_map(joined).filter(|word| !is_wish(word.0));
    let model = rest.find_map(|word| name(word.0))?;
    let settings =
        rest.take_while(|&(word, joined)| is_setting(word) || joined && word.contains('='));
    Some(settings.fold(model.to_owned(), |tag, word| tag + "," + word.0))
}

/// Whether the job may get more nodes than stock would give it.
pub fn spreads(comment: &str) -> bool {
    says(comment, SPREAD)
}

pub fn is_movable(comment: &str) -> bool {
    says(comment, MOVABLE)
}

pub fn will_not_wait(comment: &str) -> bool {
    says(comment, NO_WAIT)
}

fn says(comment: &str, wish: &str) -> bool {
    ours(comment).is_some_and(|text| words(&text).any(|word| spells(word, wish)))
}

fn is_wish(word: &str) -> bool {
    WISHES.iter().any(|wish| spells(word, wish))
}

fn spells(word: &str, wish: &str) -> bool {
    word.to_ascii_lowercase().replace(['-', '_'], "").replace("moveable", "movable") == wish
}

pub(super) fn is_all_ours(comment: &str) -> bool {
    words(comment).all(|word| name(word).is_some() || is_setting(word) || is_wish(word))
}

/// A comment that is a JSON object belongs to another tool, and only its key `stagger` is read.
fn ours(comment: &str) -> Option<String> {
    if comment.len() > MAX_COMMENT_BYTES {
        return None;
    }
    match serde_json::from_str::<serde_json::Map<_, _>>(comment) {
        Ok(object) => Some(object.get("stagger")?.as_str()?.to_owned()),
        Err(_) => Some(comment.to_owned()),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c == ',' || c == ';').filter(|word| !word.is_empty())
}

fn name(word: &str) -> Option<&str> {
    let (key, name) = word.split_once(':')?;
    (key.eq_ignore_ascii_case("model") && !name.is_empty()).then_some(name)
}
