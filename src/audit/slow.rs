//! Finding the slow node or link.
//!
//! A collective runs at the pace of its slowest part, so one job cannot tell which that is. All its
//! nodes and uplinks are suspects. A part is cleared when any job sends over it much faster, and
//! the parts that most slow jobs have in common are preferred to the rest.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::footprint::Footprint;
use super::readings::SlowPort;
use super::record::Run;
use crate::message::Places;
use crate::pace::JobId;

const MAX_CASES: usize = 128;
/// A job's report is its owner's word, so one user can raise only so many.
const MAX_CASES_OF_A_USER: usize = 16;
/// A case flags its suspects once they are this few.
const MAX_FLAGGED: usize = 4;
/// A part is cleared by carrying this factor more than it did for the slow job.
const CLEARING: f64 = 1.5;

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Suspect {
    name: String,
    is_node: bool,
    clearing_gbps: f64,
}

/// One slow job.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Case {
    job: JobId,
    user: u32,
    /// The job has begun another run, of which this says nothing.
    #[serde(default)]
    superseded: bool,
    /// Only what was measured from then on can clear a part.
    from_ms: u64,
    to_ms: u64,
    gbps: f64,
    due_gbps: f64,
    suspects: Vec<Suspect>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Flag {
    pub name: String,
    pub is_node: bool,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "by", rename_all = "lowercase")]
pub(crate) enum Evidence {
    /// The rates are those of the last of these jobs, whose slow part is one of `among`.
    Jobs {
        jobs: Vec<JobId>,
        gbps: f64,
        due_gbps: f64,
        among: Places,
    },
    Port {
        gbps: f64,
        due_gbps: f64,
    },
    /// The share of the usual rate that the `[health]` folder gives it.
    Monitoring {
        share: f64,
    },
}

#[derive(Default)]
pub(super) struct Inquiry {
    pub cases: Vec<Case>,
    pub ports: BTreeMap<String, SlowPort>,
    /// By part: the most that it has carried lately, and from when that was measured.
    carried: FxHashMap<String, (f64, u64)>,
    /// The jobs whose suspects have become fewer.
    pub narrowed: BTreeMap<JobId, Places>,
}

impl Case {
    fn is_of(&self, job: JobId) -> bool {
        self.job == job && !self.superseded
    }

    fn places(&self) -> Places {
        Places::of(self.suspects.iter().map(|it| (&it.name, it.is_node)))
    }

    /// A node is the likelier, and to avoid an uplink costs all the nodes behind it.
    fn flagged(&self) -> Vec<&Suspect> {
        let (nodes, links): (Vec<_>, Vec<_>) = self.suspects.iter().partition(|it| it.is_node);
        Some(if nodes.is_empty() { links } else { nodes })
            .filter(|it| it.len() <= MAX_FLAGGED)
            .unwrap_or_default()
    }
}

impl Inquiry {
    /// A job's nodes have sent at `gbps` since `from_ms`. `slack_ms` is how far neighbours' rounds differ.
    pub(super) fn carry(&mut self, footprint: &Footprint, gbps: f64, from_ms: u64, slack_ms: u64) {
        let from_ms = from_ms + slack_ms;
        for link in &footprint.links {
            let known = self.carried.entry(link.name.clone()).or_default();
            if gbps * link.load >= known.0 || from_ms > known.1 + slack_ms {
                *known = (gbps * link.load, from_ms);
            }
        }
        self.narrow();
    }

    pub(super) fn port_gbps(&self, footprint: &Footprint) -> f64 {
        let ports = footprint.links.iter().filter_map(|link| self.ports.get(&link.name));
        ports.map(|port| port.gbps).fold(f64::INFINITY, f64::min)
    }

    /// Whether this job's slowness, or another's, already points at one of its parts.
    pub(super) fn suspects(&self, job: JobId, footprint: &Footprint) -> bool {
        let is_on = |case: &Case| case.flagged().iter().any(|it| footprint.on(&it.name).is_some());
        self.port_gbps(footprint).is_finite()
            || self.cases.iter().any(|it| it.is_of(job) || is_on(it))
    }

    /// Returns the parts that may be at fault. `None` if all have been cleared.
    pub(super) fn open(
        &mut self,
        (run, footprint): (&Run, &Footprint),
        [from_ms, to_ms]: [u64; 2],
        [gbps, due_gbps]: [f64; 2],
    ) -> Option<Places> {
        let Run { job, user, .. } = *run;
        if let Some(case) = self.cases.iter_mut().find(|case| case.is_of(job)) {
            (case.to_ms, case.gbps, case.due_gbps) = (to_ms, gbps, due_gbps);
            return Some(case.places());
        }
        let suspects = footprint.links.iter().map(|link| Suspect {
            name: link.name.clone(),
            is_node: link.is_node,
            clearing_gbps: CLEARING * gbps * link.load,
        });
        let own = self.cases.iter().positions(|case| case.user == user).collect_vec();
        if own.len() >= MAX_CASES_OF_A_USER || self.cases.len() >= MAX_CASES {
            self.cases.remove(own.first().copied().unwrap_or(0));
        }
        self.cases.push(Case {
            job,
            user,
            superseded: false,
            from_ms,
            to_ms,
            gbps,
            due_gbps,
            suspects: suspects.collect(),
        });
        self.narrow();
        self.cases.last().filter(|case| case.is_of(job)).map(Case::places)
    }

    /// A case with no suspect left is closed, as after a repair.
    fn narrow(&mut self) {
        let sizes = self.cases.iter().map(|case| case.suspects.len()).collect_vec();
        for Case { suspects, from_ms, .. } in &mut self.cases {
            suspects.retain(|it| {
                let clears =
                    |&(gbps, at_ms): &(f64, u64)| at_ms >= *from_ms && gbps >= it.clearing_gbps;
                !self.carried.get(&it.name).is_some_and(clears)
            });
        }
        let counts =
            self.cases.iter().flat_map(|case| &case.suspects).counts_by(|it| it.name.clone());
        let weight = |it: &Suspect| (self.ports.contains_key(&it.name), counts[&it.name]);
        for (case, size) in self.cases.iter_mut().zip(sizes) {
            let most = case.suspects.iter().map(weight).max();
            case.suspects.retain(|it| Some(weight(it)) == most);
            if (1..size).contains(&case.suspects.len()) && !case.superseded {
                self.narrowed.insert(case.job, case.places());
            }
        }
        self.cases.retain(|case| !case.suspects.is_empty());
    }

    pub(super) fn supersede(&mut self, job: JobId) {
        self.cases.iter_mut().for_each(|case| case.superseded |= case.job == job);
        self.narrowed.remove(&job);
    }

    pub(super) fn forget_before(&mut self, oldest_ms: u64) {
        self.cases.retain(|case| case.to_ms >= oldest_ms);
        self.carried.retain(|_, carried| carried.1 >= oldest_ms);
    }

    pub(super) fn flags(&self) -> impl Iterator<Item = Flag> {
        let ports = self.ports.iter().map(|(name, &SlowPort { gbps, due_gbps })| Flag {
            name: name.clone(),
            is_node: true,
            evidence: Evidence::Port { gbps, due_gbps },
        });
        let mut by_part = BTreeMap::<_, Vec<&Case>>::new();
        for case in &self.cases {
            case.flagged()
                .iter()
                .for_each(|it| by_part.entry((&it.name, it.is_node)).or_default().push(case));
        }
        ports.chain(by_part.into_iter().map(|((name, is_node), cases)| {
            let (last, jobs) =
                (cases[cases.len() - 1], cases.iter().map(|case| case.job).collect());
            let evidence = Evidence::Jobs {
                jobs,
                gbps: last.gbps,
                due_gbps: last.due_gbps,
                among: last.places(),
            };
            Flag { name: name.clone(), is_node, evidence }
        }))
    }
}
