//! ibnetdiscover's output. Bytes alone seldom make cables whose ends agree, so the first ones lay
//! cables, and the rest are written into that dump's text.
#![no_main]

#[path = "../../tests/host/dumps.rs"]
mod dumps;
mod file;

use stagger::internal::{Files, Pattern, Traffic};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&[count, high, low], rest)) = data.split_first_chunk() else { return };
    let (cables, noise) = rest.split_at(rest.len().min(2 * usize::from(count)));
    let name = |byte: u8| match byte % 64 {
        switch @ ..16 => format!("s{switch}"),
        adapter => format!("n{} mlx5_{}", adapter / 4, adapter % 4),
    };
    let mut dump = dumps::Dump::default();
    for pair in cables.chunks_exact(2) {
        let rate = ["4xNDR", "4xNDR", "1xSDR", "4x???"][usize::from(pair[0] / 64)];
        dump.cables.push((name(pair[0]), name(pair[1]), rate));
    }
    let mut text = dump.text().into_bytes();
    let at = usize::from(u16::from_be_bytes([high, low])).min(text.len());
    text.splice(at..at, noise.iter().copied());
    text.insert(0, 0);
    let Some((_, path)) = file::written(&text, &["dump"]) else { return };
    let Ok(cluster) = Files::load(&path, None).and_then(|files| files.cluster(None, &[])) else {
        return;
    };
    let nodes = Vec::from_iter(cluster.fabric.tree.node_ids());
    for load in cluster.fabric.loads(&nodes, Traffic::whole(Pattern::Ring), 1.0) {
        assert!(cluster.fabric.link(load.link).unwrap().gbps > 0.0);
    }
});
