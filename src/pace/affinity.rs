//! CASSINI's affinity graph: jobs on one side, shared links on the other, and on each edge the
//! shift that the link would like the job to have.

use petgraph::algo::is_cyclic_undirected;
use petgraph::graph::{NodeIndex, UnGraph};
use petgraph::visit::{Bfs, EdgeRef};

/// The first vertices are the jobs.
pub struct Affinity {
    graph: UnGraph<(), f64>,
    periods_ms: Vec<f64>,
}

impl Affinity {
    pub fn new(periods_ms: Vec<f64>) -> Self {
        let mut graph = UnGraph::default();
        for _ in &periods_ms {
            graph.add_node(());
        }
        Self { graph, periods_ms }
    }

    /// Adds a link with its jobs, each with its shift on that link.
    pub fn add_link(&mut self, jobs: impl IntoIterator<Item = (usize, f64)>) {
        let link = self.graph.add_node(());
        for (job, shift_ms) in jobs {
            self.graph.add_edge(NodeIndex::new(job), link, shift_ms);
        }
    }

    /// The paper's Algorithm 1: one shift for each job that keeps the relative shifts on every
    /// link. A graph with a loop has none.
    pub fn shifts(&self) -> Option<Vec<f64>> {
        if is_cyclic_undirected(&self.graph) {
            return None;
        }
        let mut shifts: Vec<Option<f64>> = vec![None; self.periods_ms.len()];
        for root in 0..shifts.len() {
            if shifts[root].is_some() {
                continue;
            }
            shifts[root] = Some(0.0);
            let mut search = Bfs::new(&self.graph, NodeIndex::new(root));
            while let Some(vertex) = search.next(&self.graph) {
                if vertex.index() < shifts.len() {
                    continue;
                }
                let edges =
                    || self.graph.edges(vertex).map(|edge| (edge.target().index(), *edge.weight()));
                let offset = edges().find_map(|(job, on_link)| Some(shifts[job]? - on_link))?;
                for (job, on_link) in edges() {
                    shifts[job].get_or_insert((offset + on_link).rem_euclid(self.periods_ms[job]));
                }
            }
        }
        shifts.into_iter().collect()
    }
}
