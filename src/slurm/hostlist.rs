//! Slurm's hostlists, such as `rack[1-2]n[01-16],login`.

use std::cmp::Ordering;
use std::fmt::Write;

use crate::input::quoted;

/// The most names that one list may expand to.
pub const MAX_HOSTS: usize = 262_144;
/// Slurm's own limit on a single range.
const MAX_RANGE: u64 = 65_536;
const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, thiserror::Error)]
#[error("hostlist {list}: {problem}")]
pub struct HostlistError {
    list: String,
    problem: String,
}

/// The names in a list, in order and with duplicates.
pub fn expand(list: &str) -> Result<Vec<String>, HostlistError> {
    let mut names = Vec::new();
    items(list)
        .try_for_each(|item| expand_item(item, &mut names))
        .map_err(|problem| HostlistError { list: quoted(list), problem })?;
    Ok(names)
}

/// Whether an item has text after its last bracket, which Slurm accepts from 23.11.
pub(super) fn has_suffix(list: &str) -> bool {
    items(list).any(|item| item.contains('[') && !item.ends_with(']'))
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    list.split(move |c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_ascii_whitespace())
    })
    .filter(|item| !item.is_empty())
}

fn expand_item(item: &str, names: &mut Vec<String>) -> Result<(), String> {
    let too_many = || format!("expands to more than {MAX_HOSTS} names");
    let too_long = || format!("a name is longer than {MAX_NAME_BYTES} bytes");
    let room = MAX_HOSTS - names.len();
    let mut stems = vec![String::new()];
    let mut rest = item;
    while let Some((text, tail)) = rest.split_once('[') {
        let (inside, tail) = tail.split_once(']').ok_or("a bracket is not closed")?;
        let ranges = inside.split(',').map(Range::parse).collect::<Result<Vec<_>, _>>()?;
        let count: usize = ranges.iter().map(Range::len).sum();
        if count.saturating_mul(stems.len()) > room {
            return Err(too_many());
        }
        let mut grown = Vec::with_capacity(count * stems.len());
        for stem in &stems {
            for &Range { low, high, width } in &ranges {
                if stem.len() + text.len() + width > MAX_NAME_BYTES {
                    return Err(too_long());
                }
                grown.extend((low..=high).map(|number| format!("{stem}{text}{number:0width$}")));
            }
        }
        (stems, rest) = (grown, tail);
    }
    if stems.len() > room {
        return Err(too_many());
    }
    if stems.iter().any(|stem| stem.len() + rest.len() > MAX_NAME_BYTES) {
        return Err(too_long());
    }
    names.extend(stems.into_iter().map(|stem| stem + rest));
    Ok(())
}

#[derive(Clone, Copy)]
struct Range {
    low: u64,
    high: u64,
    /// Numbers are padded to the length of the low end as it was written.
    width: usize,
}

impl Range {
    fn parse(text: &str) -> Result<Self, String> {
        let number = |digits: &str| {
            let plain = digits.bytes().all(|byte| byte.is_ascii_digit());
            let value = digits.parse::<u64>().ok().filter(|_| plain);
            value.ok_or_else(|| format!("{} is not a number or a range", quoted(text)))
        };
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (low, high) = (number(first)?, number(last)?);
        match high.checked_sub(low) {
            None => Err(format!("the range {low}-{high} runs backwards")),
            Some(MAX_RANGE..) => Err(format!("a range holds more than {MAX_RANGE} names")),
            Some(_) => Ok(Self { low, high, width: first.len() }),
        }
    }

    fn len(&self) -> usize {
        (self.high - self.low) as usize + 1
    }
}

fn split_number(name: &str) -> (&str, &str) {
    name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len())
}

/// A short list that expands to exactly these names, in this order.
pub fn compress<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let mut groups: Vec<(String, Vec<Range>)> = Vec::new();
    for name in names {
        let name = name.as_ref();
        let (stem, digits) = split_number(name);
        let Ok(number) = digits.parse::<u64>() else {
            groups.push((name.to_owned(), Vec::new()));
            continue;
        };
        let range = Range { low: number, high: number, width: digits.len() };
        match groups.last_mut() {
            Some((last, ranges)) if last == stem && !ranges.is_empty() => {
                let continued = ranges.last_mut().filter(|open| {
                    open.high.checked_add(1) == Some(number)
                        && number - open.low < MAX_RANGE
                        && format!("{number:0width$}", width = open.width) == digits
                });
                match continued {
                    Some(open) => open.high = number,
                    None => ranges.push(range),
                }
            }
            _ => groups.push((stem.to_owned(), vec![range])),
        }
    }
    let written = groups.into_iter().map(|(stem, ranges)| {
        let mut inside = String::new();
        for &Range { low, high, width } in &ranges {
            let _ = write!(inside, ",{low:0width$}");
            if high > low {
                let _ = write!(inside, "-{high:0width$}");
            }
        }
        match ranges.as_slice() {
            [] => stem,
            [only] if only.len() == 1 => stem + &inside[1..],
            _ => format!("{stem}[{}]", &inside[1..]),
        }
    });
    written.collect::<Vec<_>>().join(",")
}

/// The order in which Slurm lists nodes: `n2` comes before `n10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn parts(name: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = name.as_bytes().chunk_by(|x, y| x.is_ascii_digit() == y.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run))
    }
    parts(a).cmp(parts(b))
}
