//! The models that jobs are drawn from, where nothing says what they train.

use std::sync::Arc;

use crate::config::Cluster;
use crate::profile::Model;

/// The 13 models of CASSINI's evaluation.
pub const PAPER: &[&str] = &[
    "vgg11",
    "vgg16",
    "vgg19",
    "resnet50",
    "wideresnet101",
    "bert",
    "roberta",
    "xlm",
    "camembert",
    "gpt1",
    "gpt2",
    "gpt3",
    "dlrm",
];
const LIGHT: &[&str] = &["resnet50", "wideresnet101", "vgg16", "vgg19"];
const HEAVY: &[&str] = &["vgg11", "bert", "roberta", "xlm", "gpt3", "dlrm"];

/// Large batches and pipelines, which send seldom.
const LLM_LIGHT: &[&str] = &[
    "llama3-8b,zero=1,accum=8",
    "gpt3-13b,tp=2,micro=2,accum=8",
    "llama3-70b,tp=8,pp=2,accum=16",
    "llama3-70b,tp=8,pp=4,accum=16",
    "llama3-405b,tp=8,pp=8,accum=16",
];
/// Sharded weights and experts, which send all through a step.
const LLM_HEAVY: &[&str] =
    &["llama2-7b", "llama2-7b,shard=8", "llama3-8b", "llama2-70b", "mixtral-8x7b,ep=8,zero=1"];
/// Above this rate, the paper's models hardly load a node's link.
const MOST_GBPS_FOR_THE_PAPER: f64 = 400.0;

/// Those of these names that the library has.
pub fn models(cluster: &Cluster, names: &[impl AsRef<str>]) -> Vec<Arc<Model>> {
    names.iter().filter_map(|name| cluster.config.model(name.as_ref()).ok()).collect()
}

/// Whether its nodes are of the kind that trains LLMs.
pub(crate) fn is_for_llms(cluster: &Cluster) -> bool {
    cluster.fabric.usual_node_gbps > MOST_GBPS_FOR_THE_PAPER
        || cluster.config.fabric.written_adapters() > 1
}

/// All models, a light mix and a heavy one.
pub(crate) fn usual(cluster: &Cluster) -> [String; 3] {
    match is_for_llms(cluster) {
        true => ["llm", "llm-light", "llm-heavy"].map(String::from),
        false => [PAPER, LIGHT, HEAVY].map(|names| names.join(",")),
    }
}

/// A list such as `bert,llama3-70b,tp=8,pp=4,llm-heavy`, in which settings follow their model.
pub(crate) fn parse(cluster: &Cluster, list: &str) -> Result<Vec<Arc<Model>>, String> {
    let words: Vec<&str> = list.split(',').map(str::trim).collect();
    let mut all = Vec::new();
    for name in words.chunk_by(|_, next| next.contains('=')).map(|words| words.join(",")) {
        let named = match name.to_ascii_lowercase().as_str() {
            _ if cluster.config.models.get(&name).is_some() => None,
            "llm" => Some([LLM_LIGHT, LLM_HEAVY].concat()),
            "llm-light" => Some(LLM_LIGHT.to_vec()),
            "llm-heavy" => Some(LLM_HEAVY.to_vec()),
            "paper" => Some(PAPER.to_vec()),
            _ => None,
        };
        for name in named.unwrap_or_else(|| vec![&name]) {
            all.push(cluster.config.model(name)?);
        }
    }
    Ok(all)
}
