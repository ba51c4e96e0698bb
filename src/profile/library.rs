//! The models that there are, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;

use super::{Hardware, Model};
use crate::base::input::quoted;

/// The tag of a job that is to measure itself, with no guess.
pub(crate) const AUTO: &str = "auto";
const MAX_NAME_BYTES: usize = 64;

/// Letter case, `-` and `_` do not count in a name, so `GPT-2` is `gpt2`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Model>")]
pub struct Library(BTreeMap<String, Arc<Model>>);

/// A name without the settings that may follow it.
pub(crate) fn bare(name: &str) -> &str {
    name.split_once(',').map_or(name, |parts| parts.0).trim()
}

impl Library {
    /// The models that stagger ships, with these added to them or replacing them.
    pub fn over_built_in(self) -> Self {
        #[derive(Deserialize)]
        struct File {
            models: Library,
        }
        let file: File =
            toml::from_str(include_str!("../../conf/models.toml")).expect("tests load it");
        Self(file.models.0.into_iter().chain(self.0).collect())
    }

    /// As its table describes it. A job's model comes from `find`.
    pub fn get(&self, name: &str) -> Option<&Arc<Model>> {
        self.0.get(&Model::key(name))
    }

    /// For a name that someone has typed, with any settings after it.
    pub(crate) fn find(&self, name: &str, hardware: Hardware) -> Result<Arc<Model>, String> {
        let unknown = || {
            let (name, names) = (quoted(bare(name)), self.names().join(", "));
            format!("unknown model {name}; there are {names}; a job tagged model:{AUTO} needs none")
        };
        let model = self.get(bare(name)).ok_or_else(unknown)?;
        let settings = name.split_once(',').map(|parts| parts.1);
        match (model.trained(settings.unwrap_or(""), hardware)?, settings) {
            (Some(trained), _) => Ok(Arc::new(trained)),
            (None, None) => Ok(model.clone()),
            (None, Some(_)) => {
                Err(format!("{} is no transformer, so it takes no settings", model.name))
            }
        }
    }

    /// What counts of a tag. After any name but a transformer's, the words are someone else's.
    pub(crate) fn meant<'a>(&self, tag: &'a str) -> &'a str {
        if self.get(bare(tag)).is_some_and(|model| model.is_transformer()) {
            tag
        } else {
            bare(tag)
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(|model| model.name.as_str())
    }
}

impl TryFrom<BTreeMap<String, Model>> for Library {
    type Error = String;

    fn try_from(models: BTreeMap<String, Model>) -> Result<Self, String> {
        let mut library = BTreeMap::new();
        for (name, mut model) in models {
            let key = Model::key(&name);
            let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
            if !plain || key == AUTO || !(1..=MAX_NAME_BYTES).contains(&key.len()) {
                let rule = format!(
                    "1 to {MAX_NAME_BYTES} letters, digits, '-', '_', '.' or '/', and not {AUTO}"
                );
                return Err(format!("model {}: a name is {rule}", quoted(&name)));
            }
            // Without its hyphen, llama3-70b would read as another size.
            model.name =
                if model.is_transformer() { name.to_ascii_lowercase() } else { key.clone() };
            if library.insert(key, Arc::new(model)).is_some() {
                return Err(format!(
                    "model {name} is defined twice: case, '-' and '_' do not count"
                ));
            }
        }
        Ok(Self(library))
    }
}
