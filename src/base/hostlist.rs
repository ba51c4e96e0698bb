//! Slurm's hostlists, such as `rack[1-2]n[01-16],login`.

use std::cmp::Ordering;
use std::fmt::Write;
use std::ops::ControlFlow;

use super::input::quoted;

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
    let mut names = Vec::with_capacity(count(list)?);
    let walked = walk(list, MAX_HOSTS, &mut |name| {
        names.push(name.to_owned());
        ControlFlow::Continue(())
    });
    walked.map(|_| names)
}

/// The number of names in a list, without making them.
pub(crate) fn count(list: &str) -> Result<usize, HostlistError> {
    let add = |so_far, item| Ok(so_far + Item::parse(item, MAX_HOSTS - so_far, MAX_HOSTS)?.count);
    items(list).try_fold(0, add).map_err(|problem| HostlistError { list: quoted(list), problem })
}

/// Shows `visit` one name after another, until it has had enough. An item with more than
/// `most_ranges` ranges in one bracket is refused unread.
pub(crate) fn walk(
    list: &str,
    most_ranges: usize,
    visit: &mut dyn FnMut(&str) -> ControlFlow<()>,
) -> Result<ControlFlow<()>, HostlistError> {
    let (mut room, mut name) = (MAX_HOSTS, String::new());
    for item in items(list) {
        let item = Item::parse(item, room, most_ranges)
            .map_err(|problem| HostlistError { list: quoted(list), problem })?;
        room -= item.count;
        name.clear();
        if item.walk(0, &mut name, visit).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// Whether an item has text after its last bracket, which Slurm accepts from 23.11.
pub fn has_suffix(list: &str) -> bool {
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

/// What stands between two commas of a list.
struct Item {
    /// Each with the text before it. A bracket of one number is only text, so each of these at least
    /// doubles the count, and there are no more than 18.
    brackets: Vec<(String, Vec<Range>)>,
    suffix: String,
    count: usize,
}

impl Item {
    /// It may hold `room` names.
    fn parse(text: &str, room: usize, most_ranges: usize) -> Result<Self, String> {
        let too_many = |most| format!("expands to more than {most} names");
        let mut item = Self { brackets: Vec::new(), suffix: String::new(), count: 1 };
        let (mut rest, mut longest) = (text, 0);
        loop {
            let (fixed, tail) = rest.split_once('[').map_or((rest, None), |it| (it.0, Some(it.1)));
            longest += fixed.len();
            if item.count > room {
                return Err(too_many(MAX_HOSTS));
            } else if longest > MAX_NAME_BYTES {
                return Err(format!("a name is longer than {MAX_NAME_BYTES} bytes"));
            }
            item.suffix += fixed;
            let Some(tail) = tail else { return Ok(item) };
            let (inside, tail) = tail.split_once(']').ok_or("a bracket is not closed")?;
            let ranges = inside.split(',').take(most_ranges + 1).map(Range::parse);
            let ranges = ranges.collect::<Result<Vec<_>, _>>()?;
            if ranges.len() > most_ranges {
                return Err(too_many(most_ranges));
            }
            let count: usize = ranges.iter().map(Range::len).sum();
            longest += ranges.iter().map(|range| range.digits(range.high)).max().unwrap_or(0);
            (rest, item.count) = (tail, item.count.saturating_mul(count));
            if count == 1 {
                item.suffix += inside.split('-').next().unwrap_or_default();
            } else {
                item.brackets.push((std::mem::take(&mut item.suffix), ranges));
            }
        }
    }

    /// The names that go on from `name` with the brackets from `at`.
    fn walk(
        &self,
        at: usize,
        name: &mut String,
        visit: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let Some((fixed, ranges)) = self.brackets.get(at) else {
            name.push_str(&self.suffix);
            return visit(name);
        };
        name.push_str(fixed);
        let stem = name.len();
        for range in ranges {
            for number in range.low..=range.high {
                name.truncate(stem);
                range.write(number, name);
                self.walk(at + 1, name, visit)?;
            }
        }
        ControlFlow::Continue(())
    }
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

    fn digits(&self, number: u64) -> usize {
        self.width.max(number.max(1).ilog10() as usize + 1)
    }

    fn write(&self, number: u64, text: &mut String) {
        let _ = write!(text, "{number:0width$}", width = self.width);
    }
}

fn split_number(name: &str) -> (&str, &str) {
    name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len())
}

/// A short list that expands to exactly these names, in this order.
pub fn compress<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    // The names that have the same stem as the last one wait in `ranges`.
    let (mut list, mut stem, mut ranges) = (String::new(), String::new(), Vec::<Range>::new());
    for name in names {
        let name = name.as_ref();
        let (its_stem, digits) = split_number(name);
        let number = digits.parse::<u64>().ok().filter(|_| digits.len() <= MAX_NAME_BYTES);
        if number.is_none() || its_stem != stem {
            write_item(&stem, &mut ranges, &mut list);
            its_stem.clone_into(&mut stem);
        }
        match (number, ranges.last_mut()) {
            (None, _) => list.extend([name, ","]),
            (Some(number), Some(open))
                if open.high.checked_add(1) == Some(number)
                    && number - open.low < MAX_RANGE
                    && open.digits(number) == digits.len() =>
            {
                open.high = number
            }
            (Some(low), _) => ranges.push(Range { low, high: low, width: digits.len() }),
        }
    }
    write_item(&stem, &mut ranges, &mut list);
    list.pop();
    list
}

/// Appends it with a comma, and empties `ranges`.
fn write_item(stem: &str, ranges: &mut Vec<Range>, list: &mut String) {
    let (open, close) = match ranges[..] {
        [] => return,
        [only] if only.len() == 1 => ("", ","),
        _ => ("[", "],"),
    };
    list.extend([stem, open]);
    for range in ranges.drain(..) {
        range.write(range.low, list);
        if range.high > range.low {
            list.push('-');
            range.write(range.high, list);
        }
        list.push(',');
    }
    list.pop();
    list.push_str(close);
}

/// The order in which Slurm lists nodes: `n2` comes before `n10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn parts(name: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = name.as_bytes().chunk_by(|x, y| x.is_ascii_digit() == y.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run))
    }
    parts(a).cmp(parts(b))
}
