//! The profiles that jobs have reported, each kept for its own user's next job of the same shape.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::time::UnixTime;
use crate::profile::{Measured, Model, bare};

const MAX_PROFILES: usize = 10_000;
/// So that one user cannot push out everyone else's.
const MAX_PER_USER: usize = 100;
const MAX_SHAPE_CHARS: usize = 64;
/// For so long a profile is what the next job is held against. After that, any replaces it.
const RECENT_MS: u64 = 7 * 86_400_000;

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

/// Which profiles are to go. What it leaves out matches all.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Forgetting {
    pub user: Option<u32>,
    pub model: Option<String>,
    pub before_ms: u64,
}

impl Forgetting {
    /// A model's bare name matches it with any settings.
    pub(crate) fn matches(&self, it: &LearnedProfile) -> bool {
        let is_its = |name: String| name == it.model || name == bare(&it.model);
        it.updated_ms <= self.before_ms
            && self.user.is_none_or(|user| user == it.user)
            && self.model.as_deref().map(Model::key).is_none_or(is_its)
    }
}

type Key = (u32, String, usize, String);

#[derive(Default)]
pub struct Learned {
    profiles: BTreeMap<Key, Arc<LearnedProfile>>,
    /// The same, by when they were last updated.
    ages: BTreeSet<(u64, Key)>,
    /// Since it was last saved.
    pub changed: bool,
}

/// As much of a job's shape as tells it from another.
pub(super) fn shape(shape: &str) -> String {
    shape.chars().take(MAX_SHAPE_CHARS).collect()
}

fn key(user: u32, model: &str, nodes: usize, its_shape: &str) -> Key {
    (user, Model::key(model), nodes, shape(its_shape))
}

impl Learned {
    pub fn new(profiles: Vec<LearnedProfile>) -> Self {
        let keyed =
            |it: LearnedProfile| (key(it.user, &it.model, it.nodes, &it.shape), Arc::new(it));
        let sound = profiles.into_iter().filter(|it| it.profile.is_sound()).take(MAX_PROFILES);
        let profiles: BTreeMap<_, _> = sound.map(keyed).collect();
        let ages = profiles.iter().map(|(key, it)| (it.updated_ms, key.clone())).collect();
        Self { profiles, ages, changed: false }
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

    pub(super) fn recent(
        &self,
        user: u32,
        model: &str,
        nodes: usize,
        shape: &str,
        now: UnixTime,
    ) -> Option<&Measured> {
        let learned = self.profiles.get(&key(user, model, nodes, shape))?;
        (now.whole_ms().abs_diff(learned.updated_ms) < RECENT_MS).then_some(&learned.profile)
    }

    pub(crate) fn forget(&mut self, it: &LearnedProfile) {
        self.remove(key(it.user, &it.model, it.nodes, &it.shape));
        self.changed = true;
    }

    pub(super) fn keep(
        &mut self,
        user: u32,
        model: &str,
        nodes: usize,
        shape: &str,
        profile: &Measured,
        now: UnixTime,
    ) {
        if self.get(user, model, nodes, shape) == Some(profile) {
            return;
        }
        let key = key(user, model, nodes, shape);
        let (model, shape, profile) = (key.1.clone(), key.3.clone(), profile.clone());
        let updated_ms = now.whole_ms();
        let learned = LearnedProfile { user, model, nodes, shape, updated_ms, profile };
        self.remove(key.clone());
        self.ages.insert((updated_ms, key.clone()));
        self.profiles.insert(key, Arc::new(learned));
        self.changed = true;

        let own = || {
            self.profiles
                .range((user, String::new(), 0, String::new())..)
                .take_while(|it| it.0.0 == user)
        };
        let oldest = if own().count() > MAX_PER_USER {
            own().min_by_key(|it| it.1.updated_ms).map(|it| it.0)
        } else {
            self.ages.first().filter(|_| self.profiles.len() > MAX_PROFILES).map(|age| &age.1)
        };
        if let Some(key) = oldest.cloned() {
            self.remove(key);
        }
    }

    fn remove(&mut self, key: Key) {
        if let Some(learned) = self.profiles.remove(&key) {
            self.ages.remove(&(learned.updated_ms, key));
        }
    }
}
