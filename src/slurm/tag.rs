//! The user's tag, `model:NAME`, in a job's comment.

/// Slurm's own limit on a comment at submission; `scontrol update` can exceed it.
const MAX_COMMENT_BYTES: usize = 1024;

/// The model that a comment names, in lower case. The first tag counts.
///
/// A comment that is a JSON object belongs to another tool, and only its key `stagger` is read.
pub fn model(comment: &str) -> Option<String> {
    if comment.len() > MAX_COMMENT_BYTES {
        return None;
    }
    match serde_json::from_str::<serde_json::Map<_, _>>(comment) {
        Ok(object) => first_tag(object.get("stagger")?.as_str()?),
        Err(_) => first_tag(comment),
    }
}

fn first_tag(text: &str) -> Option<String> {
    text.split(|c: char| c.is_whitespace() || c == ',' || c == ';').find_map(|word| {
        let (key, name) = word.split_once(':')?;
        (key.eq_ignore_ascii_case("model") && !name.is_empty()).then(|| name.to_ascii_lowercase())
    })
}
