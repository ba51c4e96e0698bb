//! The profiles that jobs have reported, each kept for its own user's next job of the same shape.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::profile::{Measured, Model};

const MAX_PROFILES: usize = 10_000;
/// So that one user cannot push out everyone else's.
const MAX_PER_USER: usize = 100;
const MAX_SHAPE_CHARS: usize = 64;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct LearnedProfile {
    pub user: u32,
    pub model: String,
    pub nodes: usize,
    /// What the job asked for on each node.
    pub shape: String,
    pub updated_ms: u64,
    pub profile: Measured,
}

type Key = (u32, String, usize, String);

#[derive(Default)]
pub struct Learned {
    profiles: BTreeMap<Key, Arc<LearnedProfile>>,
    /// Since it was last saved.
    pub changed: bool,
}

fn key(user: u32, model: &str, nodes: usize, shape: &str) -> Key {
    (user, Model::key(model), nodes, shape.chars().take(MAX_SHAPE_CHARS).collect())
}

impl Learned {
    pub fn new(profiles: Vec<LearnedProfile>) -> Self {
        let keyed =
            |it: LearnedProfile| (key(it.user, &it.model, it.nodes, &it.shape), Arc::new(it));
        let sound = profiles.into_iter().filter(|it| it.profile.is_sound()).take(MAX_PROFILES);
        Self { profiles: sound.map(keyed).collect(), changed: false }
    }

    pub fn all(&self) -> Vec<Arc<LearnedProfile>> {
        self.profiles.values().cloned().collect()
    }

    pub(super) fn get(
        &self,
        user: u32,
        model: &str,
        nodes: usize,
        shape: &str,
    ) -> Option<&Measured> {
        self.profiles.get(&key(user, model, nodes, shape)).map(|learned| &learned.profile)
    }

    pub(super) fn keep(
        &mut self,
        user: u32,
        model: &str,
        nodes: usize,
        shape: &str,
        profile: &Measured,
        now_ms: u64,
    ) {
        if self.get(user, model, nodes, shape) == Some(profile) {
            return;
        }
        let key = key(user, model, nodes, shape);
        let (model, shape, profile) = (key.1.clone(), key.3.clone(), profile.clone());
        self.profiles.insert(
            key,
            Arc::new(LearnedProfile { user, model, nodes, shape, updated_ms: now_ms, profile }),
        );
        self.changed = true;

        let own = || {
            self.profiles
                .range((user, String::new(), 0, String::new())..)
                .take_while(|it| it.0.0 == user)
        };
        let oldest = if own().count() > MAX_PER_USER {
            own().min_by_key(|it| it.1.updated_ms)
        } else if self.profiles.len() > MAX_PROFILES {
            self.profiles.iter().min_by_key(|it| it.1.updated_ms)
        } else {
            None
        };
        if let Some(key) = oldest.map(|it| it.0.clone()) {
            self.profiles.remove(&key);
        }
    }
}
