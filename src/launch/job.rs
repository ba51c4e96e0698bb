//! What a process can learn about its job from its environment.

use std::io;

use anyhow::Context;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::base::hostlist;
use crate::base::input::quoted;
use crate::config::Config;
use crate::slurm::{queue, tag, variables};

/// A variable that is set and not empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn variable_os(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// The job's id. In a heterogeneous job it is that of this node's component, whereas
/// `SLURM_JOB_ID` may be the first's.
pub(crate) fn id() -> Option<u32> {
    let here = |group: &u32| {
        let list = variable(&format!("SLURM_JOB_NODELIST_HET_GROUP_{group}")).unwrap_or_default();
        hostlist::expand(&list).is_ok_and(|nodes| node_rank(&nodes).is_some())
    };
    let groups: u8 = variable("SLURM_HET_SIZE").and_then(|size| size.parse().ok()).unwrap_or(0);
    let of_group = |group| variable(&format!("SLURM_JOB_ID_HET_GROUP_{group}"));
    let first = variable("SLURM_JOB_ID")?;
    // A job that a heterogeneous one submitted inherits its groups.
    let ours = (0..groups.into()).any(|group| of_group(group).as_ref() == Some(&first));
    (0..groups.into()).find(here).filter(|_| ours).and_then(of_group).unwrap_or(first).parse().ok()
}

/// The job's model by its tag or else by a rule, as the controller finds it. A job that stagger
/// only observes gets no variables, so Slurm is asked.
pub(crate) fn model(config: &Config) -> io::Result<Option<String>> {
    let given = own_variable(variables::MODEL);
    let (None, Some(id)) = (&given, id()) else { return Ok(given) };
    let comment = queue::job(queue::JobName::Id(id))?.map(|job| job.comment);
    let [partition, account, name] = ["PARTITION", "ACCOUNT", "NAME"]
        .map(|field| variable(&format!("SLURM_JOB_{field}")).unwrap_or_default());
    let by_rule = || config.model_by_rule(&partition, &account, &name).map(str::to_ascii_lowercase);
    let tag = comment.and_then(|comment| tag::with_settings(&comment)).or_else(by_rule);
    Ok(tag.map(|tag| config.models.meant(&tag).to_owned()))
}

/// Whether the `STAGGER_*` variables are this job's. They may be those of the job that submitted
/// it, or of the first component of a heterogeneous job.
pub(crate) fn owns_variables() -> bool {
    id().is_some_and(|id| variable(variables::JOB_ID) == Some(id.to_string()))
}

/// A `STAGGER_*` variable, if it is this job's.
pub(crate) fn own_variable(name: &str) -> Option<String> {
    variable(name).filter(|_| owns_variables())
}

/// The nodes of this step, or outside a step of the job, in rank order. It is Slurm's order unless
/// the plan covers every one of them, so all nodes come to the same answer.
pub(crate) fn nodes() -> Result<Vec<String>, hostlist::HostlistError> {
    let expand = |list: Option<String>| hostlist::expand(&list.unwrap_or_default());
    let present =
        expand(variable("SLURM_STEP_NODELIST").or_else(|| variable("SLURM_JOB_NODELIST")))?;
    let mut planned = expand(own_variable(variables::NODE_ORDER))?;
    let mut missing: FxHashSet<&String> = present.iter().collect();
    planned.retain(|node| missing.remove(node) || present.is_empty());
    if missing.is_empty() {
        return Ok(planned);
    }
    // An arbitrary distribution lists a node once for each task.
    Ok(present.iter().unique().cloned().collect())
}

/// This node's place among `nodes`.
pub(crate) fn node_rank(nodes: &[String]) -> Option<usize> {
    let name = variable("SLURMD_NODENAME")?;
    nodes.iter().position(|node| *node == name)
}

/// A variable such as `4(x2),3`, with a count for each node; empty if it is not set.
pub(crate) fn counts(name: &str) -> anyhow::Result<Vec<u16>> {
    let Some(text) = variable(name) else { return Ok(Vec::new()) };
    let mut counts = Vec::new();
    for item in text.split(',') {
        let repeated = item.strip_suffix(')').and_then(|item| item.split_once("(x"));
        let (count, times) = repeated.unwrap_or((item, "1"));
        let room = hostlist::MAX_HOSTS - counts.len();
        let (count, times) = (count.parse::<u16>().ok().filter(|&count| count > 0))
            .zip(times.parse().ok().filter(|&times| times <= room))
            .with_context(|| format!("{name} is {}, not counts such as 4(x2),3", quoted(&text)))?;
        counts.extend(std::iter::repeat_n(count, times));
    }
    Ok(counts)
}
