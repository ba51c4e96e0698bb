//! The calls of a job, from a list in the format of aicb.

use std::ffi::CStr;

use crate::option;

#[derive(Clone)]
pub struct Call {
    pub function: &'static CStr,
    pub group: String,
    pub ranks: i32,
    pub nodes: i32,
    pub peer: i32,
    pub count: usize,
    /// What it sends here.
    pub bytes: usize,
    /// The share of the step's computing that comes before it.
    pub compute: f64,
    pub is_forward: bool,
}

pub struct List {
    pub start: Vec<Call>,
    pub step: Vec<Call>,
}

fn parse(line: &str) -> Call {
    let cells: Vec<&str> = line.split(',').collect();
    let [kind, group, size, count, stage, _, _, direction, ..] = cells[..] else {
        panic!("too few cells in {line:?}")
    };
    let function = match kind.trim_start_matches("CommType.") {
        "all_reduce" | "barrier" => c"AllReduce",
        "all_gather" => c"AllGather",
        "reduce_scatter" => c"ReduceScatter",
        "broadcast" => c"Broadcast",
        "isend" => c"Send",
        "irecv" => c"Recv",
        other => panic!("no such call: {other}"),
    };
    // The lists give a pipeline's sends a group of one.
    let ranks = Some(size.parse().unwrap()).filter(|&ranks| ranks > 1).unwrap_or(8);
    let nodes = if group.ends_with("tp_group") { 1 } else { ranks.min(option("nodes", ranks)) };
    let count: usize = count.parse().unwrap();
    let is_part = [c"AllGather", c"ReduceScatter"].contains(&function);
    Call {
        function,
        group: group.into(),
        ranks,
        nodes,
        peer: if direction.ends_with("prev") { ranks - 1 } else { 1 },
        count: if is_part { count / ranks as usize } else { count },
        bytes: if nodes > 1 && function != c"Recv" { count } else { 0 },
        compute: f64::from(stage.starts_with("forward") || stage.starts_with("backward")),
        is_forward: stage.starts_with("forward"),
    }
}

impl List {
    pub fn read(path: &str, stage: usize, megabytes: f64) -> Self {
        let text = std::fs::read_to_string(path).expect("list= names a file");
        let section = text.split("\n[").nth(stage).expect("the list has that stage");
        let lines: Vec<_> = section.lines().filter(|it| it.starts_with("CommType.")).collect();
        let mut parts = lines.split(|line| line.starts_with("CommType.epoch_end"));
        let mut part = || Vec::from_iter(parts.next().unwrap().iter().map(|line| parse(line)));
        let (mut start, mut step) = (part(), part());
        let all: usize = step.iter().map(|call| call.bytes).sum();
        let parts: f64 = step.iter().map(|call| call.compute).sum();
        for call in start.iter_mut().chain(&mut step) {
            call.bytes = (call.bytes as f64 * megabytes * 1e6 / all as f64).ceil() as usize;
            call.compute /= parts;
        }
        Self { start, step }
    }

    /// The small all-reduce with which ranks meet or add up a metric.
    fn meeting(&self) -> Call {
        let widest = self.step.iter().max_by_key(|call| call.bytes).unwrap().clone();
        Call { function: c"AllReduce", count: 12, bytes: 12, compute: 0.0, ..widest }
    }

    pub fn evaluation(&self) -> Vec<Call> {
        let batch = self.step.iter().filter(|call| call.is_forward).cloned();
        let batch = batch.chain([Call { compute: 0.1, ..self.meeting() }]);
        std::iter::repeat_n(batch, 4).flatten().collect()
    }

    pub fn checkpoint(&self) -> Vec<Call> {
        vec![self.meeting(), Call { compute: 1.0, ..self.meeting() }]
    }
}
